import { Console } from "node:console";
import { randomInt } from "node:crypto";
import { expect, it } from "vitest";
import { RESULT_FINALIZER } from "../../src/api/names.js";
import { Job, Pod } from "../../src/kit/core/builtins.js";
import { serviceAccountOf } from "../../src/kit/install/objects.js";
import { operator } from "../../src/operator.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { Dice } from "../model/dice.js";
import { EXECUTORS, oneAtATime, runManifest, useCluster } from "../support/cluster.js";
import { installedEtcdData } from "../support/installed-etcd.js";
import { checkEveryStatus, sweepChildren } from "./background.js";
import { ALONE, proxiedControllers } from "./controllers.js";
import { freezeLeader, killControllers, restartApiServer } from "./faults.js";
import { spoilRequests } from "./network.js";
import { createPace } from "./pace.js";
import { verifyRecords } from "./records.js";
import { createTally, KINDS, runsOf } from "./tally.js";
import { submitWorkloads } from "./workloads.js";

// A seed fixes the runs and the faults, but not how the processes interleave.
const long = process.env.FAULTS === "long";
const firstSeed = Number(process.env.FAULT_SEED ?? (long ? randomInt(1_000_000) : 1));
const seeds = Array.from({ length: long ? 12 : 1 }, (_, index) => firstSeed + index);
const scale = long ? 2 : 1;
const FAULTS = [
  { inflict: killControllers, steps: long ? 34 : 14 },
  { inflict: spoilRequests, steps: long ? 80 : 10 },
  { inflict: freezeLeader, steps: long ? 14 : 5 },
  { inflict: restartApiServer, steps: long ? 12 : 4 },
];
const LEAST_FAULTS = 10_000;
const LEAST_KILLS = 100;

const tally = createTally();
const cluster = useCluster({ controller: false, logs: true });

it("leaves ordinary pods and Jobs alone while no controller runs", async () => {
  const { client } = cluster.sandbox;
  const fleet = await cluster.fleet(1);
  const { namespace } = fleet;
  const { spec } = runManifest({}, { pod: { restartPolicy: "Never" } }).spec.jobTemplate;
  const pod = await client.create(Pod, { metadata: { name: "pod", namespace }, spec: spec.template.spec });
  const job = await client.create(Job, { metadata: { name: "job", namespace }, spec });

  await expect.poll(() => client.get(Pod, pod.metadata)).toMatchObject({ status: { phase: "Succeeded" } });
  await expect.poll(() => client.get(Job, job.metadata)).toMatchObject({ status: { succeeded: 1 } });
  expect(fleet.started()).toEqual(["a", "a"]);
  await client.delete(Pod, pod.metadata);
  await client.delete(Job, job.metadata, { propagationPolicy: "Background" });
  await expect.poll(() => client.list(Pod, { namespace })).toEqual([]);
  expect(await client.list(Job, { namespace })).toEqual([]);
});

it("completes other runs while the children of one are refused, and asks ever less often", async () => {
  const { proxy, start } = await proxiedControllers(cluster);
  await start(ALONE);
  const nodeCount = 10;
  const refused = await cluster.fleetsUnder("Pod")(nodeCount, { "pod-security.kubernetes.io/enforce": "restricted" });
  const requests = () => proxy.requests.filter(({ path }) => path.includes(`/namespaces/${refused.namespace}/`));
  const refusals = () => requests().filter(({ status }) => status === 403);
  const since = Date.now();
  const refusedRun = await refused.submit();
  await refusedRun.waitsFor("WaitingForNode");

  async function complete(executor) {
    const fleet = await cluster.fleetsUnder(executor)(2);
    expect((await (await fleet.submit({ strategy: oneAtATime })).ended()).phase).toBe("Completed");
    expect(fleet.order()).toEqual(["a", "b"]);
  }
  await Promise.all(EXECUTORS.map(complete));

  await expect.poll(() => refusals().length).toBeGreaterThan(nodeCount);
  expect((await refusedRun.waitsFor("WaitingForNode")).nodeCounts.waiting).toBe(nodeCount);
  expect(refused.started()).toEqual([]);
  // The back-off allows a node six tries, and then one in 12 s. A slow machine only loosens this bound.
  const allowedTries = nodeCount * (6 + (Date.now() - since) / 12_000);
  expect(refusals().length).toBeLessThanOrEqual(allowedTries);
  expect(requests().length).toBeLessThanOrEqual(2 * allowedTries);
  await refusedRun.delete();
  await expect.poll(refusedRun.find).toBeUndefined();
});

/** What a large history leaves behind would slow down every start of a controller in the next. */
async function replaceSandbox() {
  await cluster.sandbox.stop();
  cluster.sandbox = await startSandbox({ nodes: 0, simulate: true, logs: true, etcdData: await installedEtcdData() });
  cluster.controllerKubeconfig = await cluster.sandbox.kubeconfigFor(serviceAccountOf(operator));
}

async function goThroughEveryFault(seed) {
  const { client, simulated } = cluster.sandbox;
  const pace = createPace(FAULTS.reduce((sum, { steps }) => sum + steps, 0));
  const workloads = await submitWorkloads(cluster, { dice: new Dice(seed), pace, scale, long });
  const hits = tally.during(workloads, simulated.executions);
  const sweptEarly = await sweepChildren(client, { dice: new Dice(seed), hits });
  const runs = await checkEveryStatus(client);

  function expectInFlight() {
    const unended = [...runs.values()].filter(({ status }) => !status?.completionTime);
    const namespaces = new Set(unended.map(({ metadata }) => metadata.namespace));
    // Some runs wait for their retry, or are deleted. The other kinds may be between two runs.
    for (const { namespace, kind, mayPause } of workloads)
      if (!kind && !mayPause) expect(namespaces).toContain(namespace);
  }
  const { start } = await proxiedControllers(cluster);
  const opener = await start(ALONE);
  const hasStarted = ({ namespace }) => simulated.executions.some((execution) => execution.namespace === namespace);
  await expect.poll(() => workloads.filter((workload) => !hasStarted(workload))).toEqual([]);
  await opener.kill();

  for (const { inflict, steps } of FAULTS) {
    await inflict({ cluster, dice: new Dice(seed), pace, hits, long, expectInFlight }, steps);
    expectInFlight();
    if (long) console.log(`${hits.total()} faults after ${inflict.name}, at ${Math.round(process.uptime())} s`);
  }
  pace.finish();

  async function verifyAll() {
    for (const { verify, namespace } of workloads) {
      await verify().catch((cause) => {
        const ran = simulated.executions.filter((execution) => execution.namespace === namespace);
        // The Job's uid tells a Job that started two pods from a Job that was created twice.
        const lines = ran.map(
          ({ pod, labels, startedAt, endedAt, exitCode }) =>
            `${pod} ${startedAt}-${endedAt} ${exitCode} ${labels["batch.kubernetes.io/controller-uid"] ?? ""}`,
        );
        throw new Error(`${cause.message}\nThe pods that ran in ${namespace}:\n${lines.join("\n")}`, { cause });
      });
    }
  }
  await verifyAll();
  for (const kind of [Job, Pod]) {
    expect(sweptEarly[kind.kind], `${kind.kind}s swept before they were let go`).toBeGreaterThan(0);
    const held = async () =>
      (await client.list(kind)).filter(({ metadata }) => metadata.finalizers?.includes(RESULT_FINALIZER));
    await expect.poll(held).toEqual([]);
  }
  // Once more, for a task that started after its run had ended.
  await verifyAll();
  await verifyRecords(cluster.sandbox);
}

it.for(seeds)(
  "runs each node once, within limits, through every fault (seed %i)",
  { timeout: long ? 1_200_000 : 400_000 },
  async (seed, { skip }) => {
    const { total, kill } = tally.table();
    if (total.total >= LEAST_FAULTS && kill.total >= LEAST_KILLS) skip();
    if (long) console.log(`Seed ${seed}. To start from it again: FAULT_SEED=${seed} npm run test:faults`);
    if (seed !== firstSeed) await replaceSandbox();
    await goThroughEveryFault(seed);
  },
);

it("has hit the work of every kind", () => {
  const table = tally.table();
  const { total, kill } = table;
  if (long) new Console(process.stdout).table(table);
  for (const kind of KINDS) expect(total[kind], kind).toBeGreaterThan(0);
  if (!long) return;
  expect(total.total).toBeGreaterThanOrEqual(LEAST_FAULTS);
  expect(kill.total).toBeGreaterThanOrEqual(LEAST_KILLS);
  for (const kind of KINDS) {
    const withRuns = total[kind] + (kind === runsOf(kind) ? 0 : total[runsOf(kind)]);
    expect(withRuns, `${kind}, with its runs`).toBeGreaterThanOrEqual(LEAST_FAULTS / 5);
    expect(total[kind], `${kind} itself`).toBeGreaterThanOrEqual(LEAST_FAULTS / 20);
  }
});
