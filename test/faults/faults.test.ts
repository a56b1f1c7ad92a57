import { randomInt } from "node:crypto";
import { expect, it, onTestFinished } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { RESULT_FINALIZER } from "../../src/api/names.js";
import { Job, Pod } from "../../src/kit/core/builtins.js";
import { Dice } from "../model/dice.js";
import { EXECUTORS, oneAtATime, runManifest, useCluster } from "../support/cluster.js";
import { checkEveryStatus, createSweeper, keepDoing } from "./background.js";
import { ALONE, proxiedControllers } from "./controllers.js";
import { freezeLeader, killControllers, restartApiServer, spoilRequests } from "./faults.js";
import { createPace } from "./pace.js";
import { verifyRecords } from "./records.js";
import { submitWorkloads } from "./workloads.js";

// A seed fixes the runs and the faults, but not how the processes interleave.
const long = process.env.FAULTS === "long";
const firstSeed = Number(process.env.FAULT_SEED ?? (long ? randomInt(1_000_000) : 1));
const seeds = long ? [firstSeed, firstSeed + 1, firstSeed + 2] : [firstSeed];
const scale = long ? 2 : 1;
const FAULTS = [
  { inflict: killControllers, steps: long ? 30 : 20 },
  { inflict: spoilRequests, steps: long ? 14 : 10 },
  { inflict: freezeLeader, steps: 5 },
  { inflict: restartApiServer, steps: 4 },
];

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

it.for(seeds)(
  "runs each node once, within limits, through every fault (seed %i)",
  { timeout: 400_000 },
  async (seed) => {
    if (long) console.log(`Seed ${seed}. To start from it again: FAULT_SEED=${seed} npm run test:faults`);
    const { client } = cluster.sandbox;
    const pace = createPace(FAULTS.reduce((sum, { steps }) => sum + steps, 0));
    const workloads = await submitWorkloads(cluster, { dice: new Dice(seed), pace, scale });
    const { sweep, sweptEarly } = createSweeper(client, new Dice(seed));
    onTestFinished(keepDoing([sweep, () => checkEveryStatus(client), ...workloads.flatMap(({ tend }) => tend ?? [])]));

    async function expectInFlight() {
      const unended = (await client.list(ClusterJob)).filter(({ status }) => !status?.completionTime);
      const namespaces = new Set(unended.map(({ metadata }) => metadata.namespace));
      // Those that are tended may be waiting for their retry, or deleted. A NodeSetup may be between two runs.
      for (const { runs, tend, isSetup } of workloads) {
        if (!tend && !isSetup) expect(namespaces).toContain(runs[0].ref.namespace);
      }
    }
    const { start } = await proxiedControllers(cluster);
    const opener = await start(ALONE);
    for (const { runs } of workloads) await runs[0].until(({ nodeCounts }) => nodeCounts.running > 0);
    await opener.kill();

    for (const { inflict, steps } of FAULTS) {
      await inflict({ cluster, dice: new Dice(seed), pace, expectInFlight }, steps);
      await expectInFlight();
    }
    pace.finish();

    for (const { verify } of workloads) await verify();
    for (const kind of [Job, Pod]) {
      expect(sweptEarly[kind.kind], `${kind.kind}s swept before they were let go`).toBeGreaterThan(0);
      const held = async () =>
        (await client.list(kind)).filter(({ metadata }) => metadata.finalizers?.includes(RESULT_FINALIZER));
      await expect.poll(held).toEqual([]);
    }
    // Once more, for a task that started after its run had ended.
    for (const { verify } of workloads) await verify();
    await verifyRecords(cluster.sandbox);
  },
);
