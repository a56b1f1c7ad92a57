import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { Node, Pod } from "../../src/kit/core/builtins.js";
import { clusterjob, kubectl } from "../support/cli.js";
import { EXECUTORS, handleOf, runManifest, useCluster } from "../support/cluster.js";
import { describeOnRealNodes } from "../support/real-nodes.js";

const FAILS = "exit 1";
// It stops at once when asked, so its log is gone a moment later.
const HANGS = "trap 'exit 143' TERM; sleep 1000 & wait";
// The controller learns of someone else's deletion only afterwards, and has the grace period to read the log.
const LINGERS = "sleep 1000; exit 1";

const BOTH = "node-1 | first on node-1\nnode-2 | first on node-2\n";
const SECOND_NODE = "node-2 | first on node-2\n";
const ONLY_FAILURE = { nodeNames: ["node-2"] };
const KEEP_ALL = { output: { keep: "All" } };

const until = (isReached, timeout = 120_000) => vi.waitUntil(isReached, { timeout, interval: 100 });

describeOnRealNodes("output outlives its pod on real nodes", () => {
  const cluster = useCluster({ nodes: 2, simulate: false });

  /** The task prints a line, succeeds on node-1, and does `ending` on node-2. */
  function manifestOf(name, ending, spec, { job = {}, word = "first" } = {}) {
    const script = `echo ${word} on $NODE_NAME; touch /host/${name}; [ $NODE_NAME = node-1 ] && exit 0; ${ending}`;
    const volumeMounts = [{ name: "marks", mountPath: "/host" }];
    const pod = {
      terminationGracePeriodSeconds: 8,
      volumes: [{ name: "marks", hostPath: { path: "/etc" } }],
      containers: [{ name: "task", image: "busybox:1.36", command: ["sh", "-c", script], volumeMounts }],
    };
    return runManifest(spec, { name, pod, job });
  }

  async function submit(prefix, executor, ending, spec, options = {}) {
    const { client, real, kubeconfig } = cluster.sandbox;
    const name = `${prefix}-${executor.toLowerCase()}`;
    await client.create(ClusterJob, manifestOf(name, ending, { executor, ...spec }, options));
    const run = handleOf(client, { name, namespace: "default" });
    const hasPrinted = () => existsSync(join(real.rootOf("node-2"), "etc", name));
    const podOnSecondNode = async () => (await run.pods()).find(({ spec }) => spec.nodeName === "node-2");
    return {
      ...run,
      hasPrinted,
      async isInMidTask() {
        await until(async () => hasPrinted() && (await podOnSecondNode()).status.phase === "Running");
      },
      async deletePods() {
        for (const { metadata } of await run.pods()) await client.delete(Pod, metadata);
        await until(async () => (await run.pods()).length === 0);
      },
      async logs(...flags) {
        const { stdout, stderr } = await clusterjob(["logs", name, ...flags], { kubeconfig });
        return stdout || stderr;
      },
    };
  }

  describe.concurrent.each(EXECUTORS)("under the %s executor", (executor) => {
    it("after the task's deadline", async ({ expect }) => {
      // On a slow machine the deadline may pass before the task starts.
      for (let activeDeadlineSeconds = 15; ; activeDeadlineSeconds *= 2) {
        const job = { activeDeadlineSeconds };
        const run = await submit(`late-${activeDeadlineSeconds}`, executor, HANGS, ONLY_FAILURE, { job });
        if (!(await until(run.hasPrinted, activeDeadlineSeconds * 700).catch(() => false))) continue;
        expect((await run.ended()).nodes["node-2"].reason).toBe("DeadlineExceeded");
        await run.deletePods();
        return expect(await run.logs()).toBe(SECOND_NODE);
      }
    });

    it("after a cancel", async ({ expect }) => {
      const run = await submit("cancel", executor, HANGS, KEEP_ALL);
      await run.isInMidTask();
      await run.until(({ states }) => states["node-1"] === "Succeeded");
      await run.edit({ cancel: true });
      expect((await run.ended()).nodes["node-2"].reason).toBe("Cancelled");
      await run.deletePods();
      expect(await run.logs()).toBe(BOTH);
    });

    it("after the pod's deletion in mid-task", async ({ expect }) => {
      const run = await submit("deleted", executor, LINGERS, ONLY_FAILURE);
      await run.isInMidTask();
      await run.deletePods();
      expect((await run.ended()).states).toEqual({ "node-2": "Failed" });
      expect(await run.logs()).toBe(SECOND_NODE);
    });

    it("after the deletion of pods that have ended, and after a retry", async ({ expect }) => {
      const run = await submit("retried", executor, FAILS, KEEP_ALL);
      await run.ended();
      await run.deletePods();
      expect(await run.logs()).toBe(BOTH);

      const { jobTemplate } = manifestOf(run.ref.name, "exit 0", {}, { word: "second" }).spec;
      await run.edit({ attempt: 2, jobTemplate });
      expect((await run.ended()).phase).toBe("Completed");
      await run.deletePods();
      expect(await run.logs("--attempt", "1")).toBe(BOTH);
      expect(await run.logs()).toBe("node-1 | first on node-1\nnode-2 | second on node-2\n");
    });
  });

  describe.concurrent("--output-dir", () => {
    const FLOOD = `yes ${"x".repeat(999)} | head -n 40000`;
    it.for([
      ["floods", FLOOD, 40_000_000],
      // The kubelet looks for logs to rotate every 10 seconds.
      ["floods-and-sleeps", `${FLOOD}; sleep 15`, 40_000_000],
      ["says-little", "echo hello; sleep 2", 6],
      ["is-silent", "sleep 2", 0],
    ])("saves all of a task that %s, or names its node", async ([name, script, bytes], { expect }) => {
      const { kubeconfig, directory } = cluster.sandbox;
      async function save(command, ...args) {
        const folder = join(directory, `${name}-${command}`);
        const { code, stderr } = await clusterjob([command, "--output-dir", folder, ...args], { kubeconfig });
        const saved = statSync(join(folder, "node-1.log"), { throwIfNoEntry: false })?.size;
        if (bytes > 1000 && code === 2) expect(stderr).toMatch(/log saved from node-1: .*rotated/);
        else expect({ code, saved }, stderr).toEqual({ code: 0, saved: bytes });
        return stderr;
      }
      const said = await save("run", "--yes", "--image", "busybox:1.36", "--nodes", "node-1", "--", "sh", "-c", script);
      await save("logs", /Created ClusterJob (\S+)/.exec(said)[1]);
    });
  });

  // These two take the nodes away from all runs, so they come last.
  const underBoth = (prefix, ...rest) => Promise.all(EXECUTORS.map((executor) => submit(prefix, executor, ...rest)));

  it("after a drain, whether or not the task had ended", async () => {
    const [ended, running] = await Promise.all([
      underBoth("drained", FAILS, KEEP_ALL),
      underBoth("evicted", LINGERS, ONLY_FAILURE),
    ]);
    await Promise.all([...ended.map((run) => run.ended()), ...running.map((run) => run.isInMidTask())]);
    const drain = await kubectl(cluster.sandbox, ["drain", "node-1", "node-2", "--force"]);
    expect(drain.code, drain.stderr).toBe(0);
    await kubectl(cluster.sandbox, ["uncordon", "node-1", "node-2"]);

    for (const run of [...ended, ...running]) {
      expect((await run.ended()).states["node-2"]).toBe("Failed");
      expect(await run.pods()).toEqual([]);
      expect(await run.logs()).toBe(ended.includes(run) ? BOTH : SECOND_NODE);
    }
  });

  it("after the nodes' removal", async () => {
    const runs = await underBoth("removed", FAILS, KEEP_ALL);
    await Promise.all(runs.map((run) => run.ended()));
    for (const name of ["node-1", "node-2"]) await cluster.sandbox.client.delete(Node, { name });
    for (const run of runs) expect(await run.logs()).toBe(BOTH);
  });
});
