import { expect } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { CHILD_ANNOTATIONS, RUN_LABEL } from "../../src/api/names.js";
import { Namespace } from "../../src/kit/core/builtins.js";
import { EXECUTORS, latch } from "../support/cluster.js";
import { persist, watchEvery } from "./background.js";
import { ticksUnderForbid, triggersUnderAllow, triggersUnderReplace } from "./cron.js";
import { batchesOf, fleetOf, namesOf } from "./fleets.js";
import { probedRun, runBesideDeployment } from "./health.js";
import { drainAndReboot } from "./maintenance.js";
import { joinsAndAnEdit, revisionAfterRevision } from "./node-setup.js";
import { endsOf } from "./pace.js";
import { failureOn } from "./records.js";
import { expectInOrder } from "./roles.js";

function expectBatchesInOrder(executions, nodes, size) {
  const batchOf = ({ node }) => Math.floor(nodes.indexOf(node) / size);
  const batches = Array.from({ length: Math.ceil(nodes.length / size) }, (_, index) =>
    executions.filter((execution) => batchOf(execution) === index),
  );
  expectInOrder(batches);
}

/** Status must tell of each node's last task. */
function expectAgreement(status, executions) {
  const resultOf = ({ exitCode }) => ({ state: exitCode === 0 ? "Succeeded" : "Failed", exitCode });
  const recorded = Object.fromEntries(executions.map((execution) => [execution.node, resultOf(execution)]));
  expect(status.nodes).toMatchObject(recorded);
  expect(status.nodeCounts.total).toBe(Object.keys(recorded).length);
}

async function batchesWithFailures(cluster, executor, setting) {
  const nodes = namesOf(18 * setting.scale);
  const fleet = await fleetOf(cluster, executor, nodes);
  const ends = endsOf(nodes.length, setting);
  const failing = new Set(Array.from({ length: 3 * setting.scale }, () => setting.dice.pick(nodes)));
  fleet.script((node) =>
    ends[nodes.indexOf(node)]().then(() => (failing.has(node) ? failureOn(fleet, node) : undefined)),
  );
  const run = await fleet.submit({ strategy: { ...batchesOf(6), maxParallel: 3 } });

  async function verify() {
    const status = await run.ended();
    expect(fleet.started()).toEqual(nodes);
    expect(fleet.peak()).toBeLessThanOrEqual(3);
    expectBatchesInOrder(fleet.executions(), nodes, 6);
    expectAgreement(status, fleet.executions());
    expect(status).toMatchObject({ phase: "Failed", reason: "NodesFailed", nodeCounts: { failed: failing.size } });
  }
  return { namespace: fleet.namespace, verify };
}

async function exitAndRetry(cluster, executor, setting) {
  const nodes = namesOf(8 * setting.scale);
  const fleet = await fleetOf(cluster, executor, nodes);
  const ends = endsOf(nodes.length, setting);
  const culprit = setting.dice.between(0, nodes.length / 2 - 1);
  const starts = { 1: [], 2: [] };
  fleet.script(async (node, { metadata }) => {
    const attempt = metadata.annotations[CHILD_ANNOTATIONS.attempt];
    starts[attempt].push(node);
    await ends[nodes.indexOf(node)]();
    if (node === nodes[culprit] && attempt === "1") return failureOn(fleet, node);
  });
  const run = await fleet.submit({ strategy: batchesOf(2), failureStrategy: "exit" });
  await watchEvery(cluster.sandbox.client, ClusterJob, { namespace: fleet.namespace }, async ({ spec, status }) => {
    if (status?.phase === "Failed" && spec.attempt === 1) await persist(() => run.edit({ attempt: 2 }));
  });

  async function verify() {
    const status = await run.until(({ attempt, completionTime }) => attempt === 2 && completionTime);
    const reached = culprit - (culprit % 2) + 2;
    expect(starts[1].sort()).toEqual(nodes.slice(0, reached));
    expect(starts[2].sort()).toEqual([nodes[culprit], ...nodes.slice(reached)]);
    expectBatchesInOrder(fleet.executions(), nodes, 2);
    expectAgreement(status, fleet.executions());
    expect(status.phase).toBe("Completed");
  }
  return { namespace: fleet.namespace, mayPause: true, verify };
}

async function sharedLock(cluster, executor, setting) {
  const nodes = namesOf(4 * setting.scale);
  const names = ["first", "second"];
  const fleet = await fleetOf(cluster, executor, nodes);
  const ends = endsOf(names.length * nodes.length, setting);
  fleet.script((node, { metadata }) =>
    ends[names.indexOf(metadata.labels[RUN_LABEL]) * nodes.length + nodes.indexOf(node)](),
  );
  const runs = [];
  for (const name of names) runs.push(await fleet.submit({ lockName: "disks", strategy: batchesOf(2) }, { name }));
  const executionsOf = ({ ref }) => fleet.executions().filter(({ labels }) => labels[RUN_LABEL] === ref.name);

  async function verify() {
    for (const run of runs) {
      const status = await run.ended();
      const executions = executionsOf(run);
      expect(executions.map(({ node }) => node).sort()).toEqual(nodes);
      expectBatchesInOrder(executions, nodes, 2);
      expectAgreement(status, executions);
      expect(status.phase).toBe("Completed");
    }
    expectInOrder(runs.map(executionsOf));
  }
  return { namespace: fleet.namespace, verify };
}

/** Without a nodeSelector, nothing but the controller keeps these pods off the other nodes. */
async function namedNodes(cluster, executor, setting) {
  const nodes = namesOf(12 * setting.scale);
  const fleet = await fleetOf(cluster, executor, [...nodes, "bystander"]);
  const ends = endsOf(nodes.length, setting);
  fleet.script((node) => ends[nodes.indexOf(node)]());
  const run = await fleet.submit(
    { nodeNames: nodes.map(fleet.full), strategy: { type: "all", maxParallel: 2 } },
    { pod: { nodeSelector: undefined } },
  );

  async function verify() {
    const status = await run.ended();
    expect(fleet.started()).toEqual(nodes);
    expect(fleet.peak()).toBeLessThanOrEqual(2);
    expectAgreement(status, fleet.executions());
    expect(status.phase).toBe("Completed");
  }
  return { namespace: fleet.namespace, verify };
}

/** Its first task never ends by itself, so the namespace is deleted with the run in flight. */
async function deletedNamespace(cluster, executor, { dice, pace }) {
  const { client } = cluster.sandbox;
  const nodes = namesOf(2);
  const fleet = await fleetOf(cluster, executor, nodes);
  const namespace = { name: fleet.namespace };
  const due = pace.reached(dice.between(0, 30) / 100);
  fleet.script(async () => {
    await due;
    await persist(() => client.delete(Namespace, namespace));
    await latch().opened;
  });
  await fleet.submit({ strategy: batchesOf(1) });

  async function verify() {
    await expect.poll(() => client.find(Namespace, namespace)).toBeUndefined();
    expect(fleet.executions()).toMatchObject([{ node: nodes[0], exitCode: 143 }]);
  }
  return { namespace: fleet.namespace, mayPause: true, verify };
}

const UNDER_BOTH_EXECUTORS = [
  batchesWithFailures,
  exitAndRetry,
  sharedLock,
  deletedNamespace,
  drainAndReboot,
  joinsAndAnEdit,
];

/** With the number of copies in the long form. Many small runs meet more faults in a second than a few large ones. */
const CROWD = [
  { submit: namedNodes, copies: 6, executor: "Pod" },
  { submit: probedRun, copies: 3 },
  { submit: runBesideDeployment, copies: 3 },
  { submit: ticksUnderForbid, copies: 8 },
  { submit: triggersUnderAllow, copies: 6 },
  { submit: triggersUnderReplace, copies: 4 },
  { submit: revisionAfterRevision, copies: 8, onlyLong: true },
];

/** Each has a `namespace`, a `verify` that judges it by the nodes' own record, and a `kind` unless that is ClusterJob. */
export async function submitWorkloads(cluster, setting) {
  const workloads = [];
  for (const executor of EXECUTORS)
    for (const submit of UNDER_BOTH_EXECUTORS) workloads.push(await submit(cluster, executor, setting));
  for (const { submit, copies, executor, onlyLong } of CROWD) {
    if (onlyLong && !setting.long) continue;
    // A Job costs the cluster several times as much as a pod.
    for (let copy = 0; copy < (setting.long ? copies : 1); copy++)
      workloads.push(await submit(cluster, executor ?? (copy === 1 ? "Job" : "Pod"), setting));
  }
  return workloads;
}
