import { describe, expect, it, onTestFinished } from "vitest";
import { Deployment, Event } from "../../src/kit/core/builtins.js";
import { EXECUTORS, latch, oneAtATime, useCluster } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";

// Probes and hooks land on any test's nodes, so no test here takes a node down.
const cluster = useCluster();

const image = "busybox:1.36";
const verify = { command: ["verify"] };
const probing = (more = {}) => ({ healthChecks: [{ name: "alerts", holdSeconds: 0, probe: { image }, ...more }] });
const hooking = (...events) => ({ hooks: [{ name: "chat", events, pod: { image } }] });
const failure = (message) => ({ exitCode: 3, message });
const envOf = (pod) => Object.fromEntries(pod.spec.containers[0].env.map(({ name, value }) => [name, value]));
const hooksEnded = ({ hooks }) => hooks?.every(({ state }) => state !== "Pending");

/** Gives each role a script. Returns what the nodes have started so far, such as "task a", "verify a" or "probe". */
function scriptRoles(fleet, scripts = {}) {
  const log = [];
  fleet.script((node, pod) => {
    const [{ name, command }] = pod.spec.containers;
    const role = command?.[0] ?? name;
    log.push(name === "task" ? `${role} ${node}` : role);
    return scripts[role]?.(node, pod);
  });
  return log;
}

/** How often a probe is repeated depends on the machine's speed. */
const withoutRepeats = (log) => log.filter((entry, index) => entry !== "probe" || log[index - 1] !== "probe");

describe.concurrent.each(EXECUTORS)("verify under the %s executor", (executor) => {
  const fleetOf = cluster.fleetsUnder(executor);

  it("is tried until it exits 0, while its node keeps its place", async ({ expect }) => {
    const fleet = await fleetOf(2);
    const second = latch();
    const outcomes = [failure("not yet"), second.opened];
    const log = scriptRoles(fleet, {
      task: () => ({ exitCode: 0, message: "patched" }),
      verify: () => outcomes.shift(),
    });
    const run = await fleet.submit({ verify, strategy: { type: "all", maxParallel: 1 } });
    const status = await run.until(({ nodes }) => nodes.a?.message?.includes("not yet"));
    expect(status.nodes).toMatchObject({ a: { state: "Running", reason: "Verifying" }, b: { state: "Waiting" } });
    second.open();

    const patched = { state: "Succeeded", exitCode: 0, message: "patched" };
    expect((await run.ended()).nodes).toEqual({ a: patched, b: patched });
    expect(log).toEqual(["task a", "verify a", "verify a", "task b", "verify b"]);
  });

  it("fails its node at the timeout, with the last exit code and message", async ({ expect }) => {
    const fleet = await fleetOf(2);
    const log = scriptRoles(fleet, { verify: () => failure("kubelet is down") });
    const run = await fleet.submit({ verify, strategy: oneAtATime, failureStrategy: "exit" });
    await run.until(({ nodes }) => nodes.a?.message?.includes("kubelet is down"));
    await run.edit({ verify: { timeoutSeconds: 1 } });

    expect((await run.ended()).nodes).toMatchObject({
      a: { state: "Failed", reason: "VerifyFailed", exitCode: 3, message: expect.stringContaining("kubelet is down") },
      b: { state: "Waiting" },
    });
    expect(new Set(log)).toEqual(new Set(["task a", "verify a"]));
  });

  it("does not follow a task that failed, and is ended by a cancel", async ({ expect }) => {
    const fleet = await fleetOf(2);
    const log = scriptRoles(fleet, {
      task: (node) => (node === "a" ? failure("broken") : undefined),
      verify: () => latch().opened,
    });
    const run = await fleet.submit({ verify });
    await run.until(({ states }) => states.a === "Failed" && log.includes("verify b"));
    await run.edit({ cancel: true });

    expect((await run.ended()).nodes).toMatchObject({ a: { exitCode: 3 }, b: { reason: "Cancelled" } });
    await expect.poll(fleet.running).toEqual([]);
    expect(log.toSorted()).toEqual(["task a", "task b", "verify b"]);
  });
});

describe.concurrent("a health check", () => {
  it("holds for holdSeconds before the first node and after the last", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const log = scriptRoles(fleet);
    const run = await fleet.submit(probing({ holdSeconds: 2 }));

    expect((await run.ended()).phase).toBe("Completed");
    expect(withoutRepeats(log)).toEqual(["probe", "task a", "probe"]);
    expect(log.slice(0, 2).concat(log.slice(-2))).toEqual(Array(4).fill("probe"));
    await expect.poll(run.pods).toHaveLength(1);
  });

  it("frees a place only by a pass that began after its node ended", async ({ expect }) => {
    const fleet = await cluster.fleet(4);
    const [b, c, afterA, afterB] = [latch(), latch(), latch(), latch()];
    const probes = [undefined, afterA.opened, afterB.opened];
    const log = scriptRoles(fleet, { task: (node) => ({ b, c })[node]?.opened, probe: () => probes.shift() });
    const run = await fleet.submit({ ...probing(), strategy: { type: "all", maxParallel: 2 } });
    await expect.poll(() => probes).toHaveLength(1);
    b.open();
    expect((await run.until(({ states }) => states.b === "Succeeded")).reason).toBe("WaitingForHealth");
    afterA.open();
    const status = await run.until(({ states }) => states.c === "Running" && probes.length === 0);
    expect(status.states.d).toBe("Waiting");
    expect(log).not.toContain("task d");
    afterB.open();
    await expect.poll(() => log).toContain("task d");
    c.open();

    expect((await run.ended()).phase).toBe("Completed");
    expect(log.at(-1)).toBe("probe");
  });

  it("serves all the places of a group with one round", async ({ expect }) => {
    const fleet = await cluster.fleet(4);
    const log = scriptRoles(fleet);
    const run = await fleet.submit({ ...probing(), strategy: { type: "batch", batch: { size: 2 } } });

    expect(await run.ended()).toMatchObject({ phase: "Completed", progress: { health: { rounds: 3 } } });
    expect(withoutRepeats(log).map((entry) => entry[0])).toEqual([..."pttpttp"]);
  });

  it("stops the run even under keepgoing, and a retry checks again with no node left", async ({ expect }) => {
    const fleet = await cluster.fleet(2);
    let breaks = "a";
    const log = scriptRoles(fleet, { probe: () => (log.includes(`task ${breaks}`) ? failure("firing") : undefined) });
    const run = await fleet.submit({ ...probing(), strategy: oneAtATime, failureStrategy: "keepgoing" });
    async function expectStop() {
      expect((await run.until(({ message }) => message?.includes("firing"))).reason).toBe("WaitingForHealth");
      await run.edit(probing({ timeoutSeconds: 1 }));
      const { reason, message } = await run.ended();
      expect(reason).toBe("HealthCheckFailed");
      expect(message).toContain(`Ended since the last pass: ${fleet.full(breaks)}.`);
    }
    await expectStop();
    expect(withoutRepeats(log)).toEqual(["probe", "task a", "probe"]);
    breaks = "b";
    await run.edit({ ...probing(), attempt: 2 });
    await expectStop();
    breaks = undefined;
    log.length = 0;
    await run.edit({ ...probing(), attempt: 3 });

    expect(await run.ended()).toMatchObject({ phase: "Completed", attempt: 3 });
    expect(withoutRepeats(log)).toEqual(["probe"]);
    await expect.poll(run.pods).toHaveLength(2);
  });

  it("counts its timeout only while no node is Running", async ({ expect }) => {
    const fleet = await cluster.fleet(3);
    const b = latch();
    let said = "firing";
    const log = scriptRoles(fleet, {
      task: (node) => (node === "b" ? b.opened : undefined),
      probe: () => (log.includes("task a") ? failure(said) : undefined),
    });
    const run = await fleet.submit({ ...probing(), strategy: { type: "all", maxParallel: 2 } });
    await run.until(({ message }) => message?.includes(said));
    await run.edit(probing({ timeoutSeconds: 1 }));
    said = "still firing";
    expect((await run.until(({ message }) => message?.includes(said))).reason).toBe("WaitingForHealth");
    b.open();

    expect(await run.ended()).toMatchObject({ reason: "HealthCheckFailed", states: { b: "Succeeded", c: "Waiting" } });
  });

  it("is made again after an approval, and can be removed while the run waits for it", async ({ expect }) => {
    const fleet = await cluster.fleet(2);
    let outcome: unknown;
    const log = scriptRoles(fleet, { probe: () => outcome });
    const run = await fleet.submit({
      ...probing(),
      strategy: { type: "all", canaryNodes: 1, approval: "AfterCanary" },
    });
    await run.waitsFor("AwaitingApproval");
    outcome = failure("firing");
    await run.edit({ approvedGroupCount: 2 });
    await run.until(({ message }) => message?.includes("firing"));
    expect(log).not.toContain("task b");
    await run.edit({ healthChecks: null });

    expect((await run.ended()).phase).toBe("Completed");
    await expect.poll(run.pods).toHaveLength(2);
  });

  it("waits for matching workloads to exist and be available, and takes an edit", async ({ expect }) => {
    const [fleet, shop] = [await cluster.fleet(1), await cluster.fleet(0)];
    const deploy = (name, nodeSelector) =>
      cluster.sandbox.client.create(Deployment, {
        metadata: { name, namespace: shop.namespace, labels: { tier: name } },
        spec: {
          selector: { matchLabels: { name } },
          template: { metadata: { labels: { name } }, spec: { nodeSelector, containers: [{ name, image }] } },
        },
      });
    const checking = (workloads) => ({ healthChecks: [{ name: "shop", holdSeconds: 1, workloads }] });
    const says = (text) => run.until(({ reason, message }) => reason === "WaitingForHealth" && message.includes(text));
    await deploy("broken", { no: "node" });
    await deploy("web", { fleet: shop.namespace });
    const run = await fleet.submit(checking({}));
    await says(`no Deployment, StatefulSet or DaemonSet in ${fleet.namespace} matches`);
    await run.edit(checking({ namespace: shop.namespace, labelSelector: { matchLabels: { tier: "web" } } }));
    await says(`Deployment ${shop.namespace}/web has 0 of 1 available`);
    expect(fleet.started()).toEqual([]);
    await shop.add({ a: {} });

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.started()).toEqual(["a"]);
  });
});

describe.concurrent("a hook", () => {
  it("starts once for each event of an attempt, and gets a node's text as a value", async ({ expect }) => {
    const fleet = await cluster.fleet(2);
    const calls = [];
    const outcomes = [undefined, failure('"$(HOME)"\nfull')];
    scriptRoles(fleet, { task: () => outcomes.shift(), hook: (_node, pod) => void calls.push(envOf(pod)) });
    const run = await fleet.submit({
      ...hooking("Completed", "Failed", "AwaitingApproval"),
      strategy: { ...oneAtATime, approval: "EveryGroup" },
    });
    for (const [index, edit] of [{ approvedGroupCount: 1 }, { approvedGroupCount: 2 }, { attempt: 2 }].entries()) {
      await expect.poll(() => calls).toHaveLength(index + 1);
      await run.edit(edit);
    }
    await run.until((status) => status.phase === "Completed" && hooksEnded(status));

    const events = ["AwaitingApproval", "AwaitingApproval", "Failed", "Completed"];
    expect(calls.map(({ CLUSTERJOB_EVENT }) => CLUSTERJOB_EVENT)).toEqual(events);
    // The kubelet turns $$ into $.
    const message = expect.stringContaining('"$$(HOME)"\nfull');
    expect(calls[2]).toMatchObject({
      CLUSTERJOB_NAME: "run",
      CLUSTERJOB_NAMESPACE: fleet.namespace,
      CLUSTERJOB_REASON: "NodesFailed",
      CLUSTERJOB_MESSAGE: message,
    });
    expect(JSON.parse(calls[2].CLUSTERJOB_JSON)).toMatchObject({ event: "Failed", message, text: message });
  });

  it("that fails three times shows in an Event and a condition, and leaves the phase", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const log = scriptRoles(fleet, { hook: () => failure("chat is down") });
    const status = await (await fleet.submit(hooking("Completed"))).until(hooksEnded);

    const message = expect.stringContaining("chat is down");
    expect(status.phase).toBe("Completed");
    expect(status.conditions).toContainEqual(expect.objectContaining({ type: "HookFailed", status: "True", message }));
    const selection = { namespace: fleet.namespace, fieldSelector: "reason=HookFailed" };
    await expect.poll(() => cluster.sandbox.client.list(Event, selection)).toMatchObject([{ message }]);
    expect(log).toEqual(["task a", "hook", "hook", "hook"]);
  });

  it("is awaited by a TTL", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const hook = latch();
    const log = scriptRoles(fleet, { hook: () => hook.opened });
    const run = await fleet.submit({ ...hooking("Completed"), ttlSecondsAfterFinished: 0 });
    await expect.poll(() => log).toContain("hook");
    // The edit forces a pass.
    await run.edit({ startTimeoutSeconds: 601 });
    await run.ended();
    expect((await run.find()).metadata.deletionTimestamp).toBeUndefined();
    hook.open();

    await expect.poll(run.find).toBeUndefined();
    await expect.poll(run.children).toEqual([]);
    expect(fleet.executions()).toMatchObject([{ exitCode: 0 }, { exitCode: 0 }]);
  });

  it("and a probe meet the restricted Pod Security level", async ({ expect }) => {
    const fleet = await cluster.fleet(1, { "pod-security.kubernetes.io/enforce": "restricted" });
    const log = scriptRoles(fleet);
    const securityContext = {
      runAsNonRoot: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
      seccompProfile: { type: "RuntimeDefault" },
    };
    const pod = { containers: [{ name: "task", image, securityContext }] };
    await (await fleet.submit({ ...probing(), ...hooking("Completed") }, { pod })).until(hooksEnded);

    expect(withoutRepeats(log)).toEqual(["probe", "task a", "probe", "hook"]);
  });
});

describe.concurrent("skipNodes", () => {
  const skippedByUser = { state: "Skipped", reason: "SkippedByUser" };

  it("keeps a listed node out of the canary and of firstSizes", async ({ expect }) => {
    const fleet = await cluster.fleet(7);
    const strategy = { type: "batch", canaryNodes: 1, batch: { firstSizes: [1], size: 2, order: "alphabetical" } };
    const status = await (await fleet.submit({ strategy, skipNodes: [fleet.full("a")] })).ended();

    expect(status).toMatchObject({ reason: "CompletedWithSkips", nodes: { a: skippedByUser } });
    expect(status.groups).toEqual([["b"], ["c"], ["d", "e"], ["f", "g"]]);
    expect(fleet.started()).toEqual([..."bcdefg"]);
  });

  it("skips a waiting node and one that is held at its turn, and lets a running one finish", async ({ expect }) => {
    const fleet = await cluster.fleet({ a: {}, b: { ready: false }, c: {}, d: {} });
    const finish = fleet.hold();
    const run = await fleet.submit({ strategy: { type: "all", maxParallel: 2 } });
    await run.until(({ nodes }) => nodes.a?.state === "Running" && nodes.b.reason === "NodeNotReady");
    await run.edit({ skipNodes: [..."abc"].map(fleet.full) });
    await run.until(({ states }) => states.d === "Running");
    for (const node of "ad") finish(node);

    expect((await run.ended()).nodes).toMatchObject({ a: { state: "Succeeded" }, b: skippedByUser, c: skippedByUser });
    expect(fleet.started()).toEqual(["a", "d"]);
  });

  it("skips a failed canary at the retry, keeps its failure, and makes the next node a canary", async ({ expect }) => {
    const fleet = await cluster.fleet(3);
    fleet.script((node) => (node === "a" ? failure("disk is full") : undefined));
    const run = await fleet.submit({ strategy: { type: "all", canaryNodes: 1, approval: "AfterCanary" } });
    await run.ended();
    await run.edit({ skipNodes: [fleet.full("a")] });
    expect((await run.ended()).states.a).toBe("Failed");
    await run.edit({ attempt: 2 });
    const { nodes, groups } = await run.waitsFor("AwaitingApproval");

    expect(nodes.a).toEqual({ ...skippedByUser, message: expect.stringMatching(/exit code 3.*disk is full/) });
    expect(groups).toEqual([["a", "b"], ["c"]]);
    expect(fleet.order()).toEqual(["a", "b"]);
  });

  it("does not get a run past an approval by emptying a group", async ({ expect }) => {
    const fleet = await cluster.fleet(3);
    const run = await fleet.submit({ strategy: { ...oneAtATime, canaryNodes: 1, approval: "AfterCanary" } });
    await run.waitsFor("AwaitingApproval");
    await run.edit({ skipNodes: [fleet.full("b")] });
    expect(await run.until(({ states }) => states.b === "Skipped")).toMatchObject({ reason: "AwaitingApproval" });
    expect(await run.pods()).toHaveLength(1);
    await run.edit({ approvedGroupCount: 2 });

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.order()).toEqual(["a", "c"]);
  });
});

it("starts each pod once although the controller is killed during every one", async () => {
  const fleet = await cluster.fleet(1);
  let restarted = Promise.resolve();
  async function restart() {
    await restarted;
    await cluster.killController();
    restarted = cluster.startController();
  }
  const log = scriptRoles(fleet, { verify: restart, probe: restart, hook: restart });
  const status = await (await fleet.submit({ verify, ...probing(), ...hooking("Completed") })).until(hooksEnded);
  await restarted;

  expect(status).toMatchObject({ phase: "Completed", hooks: [{ state: "Succeeded" }] });
  expect(withoutRepeats(log)).toEqual(["probe", "task a", "verify a", "probe", "hook"]);
});

it("asks about workloads only for a check, takes an error as unhealthy, and survives a kill before a hook", async () => {
  const proxy = await startFaultProxy(cluster.controllerKubeconfig);
  onTestFinished(() => proxy.stop());
  await cluster.killController();
  await cluster.startController(proxy.kubeconfig);
  const fleet = await cluster.fleet(1);
  const log = scriptRoles(fleet);
  const isForApps = ({ path }) => path.startsWith("/apis/apps/");
  await (await fleet.submit({}, { name: "plain" })).ended();
  expect(proxy.requests.filter(isForApps)).toEqual([]);

  const createsHook = ({ method, path, body }) => method === "POST" && path.endsWith("/pods") && body.includes("hook:");
  proxy.inject(400, isForApps);
  proxy.inject("silence", createsHook);
  const healthChecks = [{ name: "shop", timeoutSeconds: 1, workloads: {} }];
  const run = await fleet.submit({ healthChecks, ...hooking("Failed") });
  expect(await run.ended()).toMatchObject({ reason: "HealthCheckFailed", message: expect.stringContaining("Refused") });
  await expect.poll(() => proxy.requests.some(createsHook)).toBe(true);
  await cluster.killController();
  await cluster.startController();

  await run.until(hooksEnded);
  expect(log).toEqual(["task a", "hook"]);
});
