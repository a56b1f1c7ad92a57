import { expect } from "vitest";
import { Node } from "../../src/kit/index.js";
import { setupFleet, TAINT, tainted } from "../support/setup.js";
import { persist, watchEvery } from "./background.js";
import { batchesOf, namesOf, plainNodes } from "./fleets.js";
import { endsOf } from "./pace.js";
import { failureOn } from "./records.js";
import { expectInOrder } from "./roles.js";

const OLD_NODES = ["old0", "old1", "old2", "old3"];
// The share of the faults after which each node joins. Some join under spoiled requests, and none as the API server restarts.
const JOINS = { stranded: 0.1, new1: 0.25, new2: 0.4, new3: 0.6, new4: 0.7, slow: 0.85 };

/** Watches every version of the nodes that join, and collects those that lack the taint before a task has succeeded. */
async function watchEarlyLifts(client, fleet) {
  const early = new Set();
  await watchEvery(client, Node, { labelSelector: `fleet=${fleet.namespace}` }, (next) => {
    const name = Object.keys(JOINS).find((name) => fleet.full(name) === next.metadata.name);
    if (!name || next.spec.taints?.some(({ key }) => key === TAINT)) return;
    if (!fleet.executions().some(({ node, exitCode }) => node === name && exitCode === 0)) early.add(name);
  });
  return early;
}

/** Nodes join while v1 is edited to v2. Each version fails on one old node, and both fail on the node "stranded". */
export async function joinsAndAnEdit(cluster, executor, { dice, pace }) {
  const fleet = await setupFleet(cluster, plainNodes(OLD_NODES));
  const earlyLifts = await watchEarlyLifts(cluster.sandbox.client, fleet);
  const culprits = { v1: dice.pick(OLD_NODES), v2: dice.pick(OLD_NODES) };
  fleet.onTask(async (node, version) => {
    const inRollout = (version === "v1" ? 0.05 : 0.6) + OLD_NODES.indexOf(node) / 10;
    await pace.reached(node in JOINS ? Math.min(JOINS[node] + 0.2, 1) : inRollout);
    if (node === "stranded" || node === culprits[version]) return failureOn(fleet, node);
  });
  const strategy = batchesOf(2);
  const setup = await fleet.setUp("v1", { startupTaint: TAINT, template: { executor, strategy } });
  const chores = [
    // This may come before the first rollout has ended, or after.
    pace.reached(dice.between(20, 55) / 100).then(() => setup.setVersion("v2")),
    ...Object.entries(JOINS).map(([node, share]) => pace.reached(share).then(() => fleet.add({ [node]: tainted() }))),
  ];

  async function verify() {
    await Promise.all(chores);
    const nodes = [...OLD_NODES, ...Object.keys(JOINS)];
    const failed = [culprits.v2, "stranded"];
    const status = await setup.rests("NodesFailed", { upToDate: nodes.length - failed.length, failed: failed.length });
    expect(status.failedNodes).toEqual(failed.map(fleet.full));
    expect([...earlyLifts], "taints lifted before a success").toEqual([]);
    for (const node of nodes) {
      expect(fleet.ranOn(node).join(), `${node} runs no revision twice`).toMatch(/^(v1,)?v2$/);
      expect(await setup.labelOn(node), node).toBe(failed.includes(node) ? undefined : status.revision);
      expect(await fleet.taintsOn(node), node).toEqual(node === "stranded" ? [TAINT] : []);
    }
  }
  return { kind: "NodeSetup", namespace: fleet.namespace, verify };
}

/** Each revision is replaced as its last task starts, so every node must run every one, in order. */
export async function revisionAfterRevision(cluster, executor, setting) {
  const nodes = namesOf(6 * setting.scale);
  const versions = ["v1", "v2", "v3"];
  const fleet = await setupFleet(cluster, plainNodes(nodes));
  const ends = endsOf(versions.length * nodes.length, setting);
  fleet.onTask(async (node, version) => {
    const index = versions.indexOf(version);
    const next = versions[index + 1];
    if (next && fleet.tasks.length === (index + 1) * nodes.length) await persist(() => setup.setVersion(next));
    await ends[index * nodes.length + nodes.indexOf(node)]();
  });
  const setup = await fleet.setUp("v1", { template: { executor, strategy: batchesOf(4) } });

  async function verify() {
    await expect.poll(() => fleet.tasks.length).toBeGreaterThanOrEqual(versions.length * nodes.length);
    const { revision } = await setup.until(({ active, nodeCounts }) => !active && nodeCounts.upToDate === nodes.length);
    for (const node of nodes) {
      expect(fleet.ranOn(node), fleet.full(node)).toEqual(versions);
      expectInOrder(fleet.executions().flatMap((execution) => (execution.node === node ? [[execution]] : [])));
      expect(await setup.labelOn(node), node).toBe(revision);
    }
  }
  return { kind: "NodeSetup", namespace: fleet.namespace, verify };
}
