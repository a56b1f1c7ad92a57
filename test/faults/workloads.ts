import { expect } from "vitest";
import { CHILD_ANNOTATIONS, RUN_LABEL } from "../../src/api/names.js";
import { Namespace } from "../../src/kit/core/builtins.js";
import { EXECUTORS } from "../support/cluster.js";
import { drainAndReboot } from "./maintenance.js";
import { joinsAndAnEdit } from "./node-setup.js";
import { endsOf } from "./pace.js";
import { failureOn } from "./records.js";

const batchesOf = (size) => ({ type: "batch", batch: { size, order: "alphabetical" } });
const namesOf = (count) => Array.from({ length: count }, (_, index) => `n${String(index).padStart(3, "0")}`);
const fleetOf = (cluster, executor, nodes) =>
  cluster.fleetsUnder(executor)(Object.fromEntries(nodes.map((node) => [node, {}])));

function expectInOrder(groups) {
  for (const [index, group] of groups.slice(1).entries()) {
    const previousEnd = Math.max(...groups[index].map(({ endedAt }) => endedAt));
    for (const { node, startedAt } of group) {
      expect(startedAt, `${node} starts after the group before has ended`).toBeGreaterThanOrEqual(previousEnd);
    }
  }
}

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
  return { runs: [run], verify };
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

  async function tend() {
    if ((await run.find()).status?.phase === "Failed") await run.edit({ attempt: 2 });
  }
  async function verify() {
    const status = await run.until(({ attempt, completionTime }) => attempt === 2 && completionTime);
    const reached = culprit - (culprit % 2) + 2;
    expect(starts[1].sort()).toEqual(nodes.slice(0, reached));
    expect(starts[2].sort()).toEqual([nodes[culprit], ...nodes.slice(reached)]);
    expectBatchesInOrder(fleet.executions(), nodes, 2);
    expectAgreement(status, fleet.executions());
    expect(status.phase).toBe("Completed");
  }
  return { runs: [run], tend, verify };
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
  return { runs, verify };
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
  return { runs: [run], verify };
}

/** Its first task never ends by itself, so the namespace is deleted with the run in flight. */
async function deletedNamespace(cluster, executor, { dice, pace }) {
  const { client } = cluster.sandbox;
  const nodes = namesOf(2);
  const fleet = await fleetOf(cluster, executor, nodes);
  const namespace = { name: fleet.namespace };
  fleet.hold();
  const run = await fleet.submit({ strategy: batchesOf(1) });
  let isDue = false;
  void pace.reached(dice.between(0, 30) / 100).then(() => {
    isDue = true;
  });

  async function tend() {
    if (!isDue || fleet.running().length === 0) return;
    await client.delete(Namespace, namespace);
    isDue = false;
  }
  async function verify() {
    await expect.poll(() => client.find(Namespace, namespace)).toBeUndefined();
    expect(fleet.executions()).toMatchObject([{ node: nodes[0], exitCode: 143 }]);
  }
  return { runs: [run], tend, verify };
}

/** Each has `runs`, a `verify` that judges them by the nodes' own record, and perhaps a `tend` to call now and then. */
export async function submitWorkloads(cluster, setting) {
  const workloads = [await namedNodes(cluster, "Pod", setting)];
  for (const executor of EXECUTORS) {
    for (const submit of [batchesWithFailures, exitAndRetry, sharedLock, deletedNamespace, drainAndReboot]) {
      workloads.push(await submit(cluster, executor, setting));
    }
  }
  for (const executor of EXECUTORS) workloads.push(await joinsAndAnEdit(cluster, executor, setting));
  return workloads;
}
