import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { CLAIM_ANNOTATION, LEFT_CORDONED_ANNOTATION } from "../../src/api/names.js";
import { Node } from "../../src/kit/index.js";
import { check, EVERY_STEP, FREE, LEFT_CORDONED, maintainedFleet } from "../support/maintained-fleet.js";
import { persist, watchEvery } from "./background.js";
import { endsOf } from "./pace.js";
import { failureOn } from "./records.js";

const LIMIT = 2;

/** Watches every version of the fleet's nodes. `cordonedBefore` is the node that an administrator has cordoned. */
async function watchNodes(client, fleet, cordonedBefore) {
  const seen = { mostOut: 0, unexplained: new Set() };
  await watchEvery(client, Node, { labelSelector: `fleet=${fleet.namespace}` }, (_node, store) => {
    let out = 0;
    for (const { metadata, spec, status } of store.values()) {
      const { name, annotations = {} } = metadata;
      const isReady = status.conditions.some(({ type, status }) => type === "Ready" && status === "True");
      const hasReason = name === fleet.full(cordonedBefore) || LEFT_CORDONED_ANNOTATION in annotations;
      const isTakenOut = spec.unschedulable && !hasReason;
      if (isTakenOut || !isReady) out++;
      if (isTakenOut && !(CLAIM_ANNOTATION in annotations)) seen.unexplained.add(name);
    }
    seen.mostOut = Math.max(seen.mostOut, out);
  });
  return seen;
}

/** Unlike `fleet.reboot`, this gets through a restart of the API server. */
async function reboot(client, fleet, node) {
  await persist(() => fleet.setReady(node, false));
  // Timestamps are in whole seconds, and no machine is back in the second in which its task started.
  await sleep(1100);
  const patch = { status: { nodeInfo: { bootID: randomUUID() } } };
  await persist(() => client.patch(Node, { name: fleet.full(node) }, patch, { subresource: "status" }));
  await persist(() => fleet.setReady(node, true));
}

/** Every step on every node. One node is cordoned beforehand, one has a disruption budget, and one task fails. */
export async function drainAndReboot(cluster, executor, setting) {
  const { client } = cluster.sandbox;
  const { dice, pace, scale } = setting;
  const nodes = Array.from({ length: 8 * scale }, (_, index) => String.fromCharCode(97 + index));
  const fleet = await maintainedFleet(cluster, nodes.length, executor);
  const [budgeted, culprit, cordonedBefore] = [nodes[0], nodes[dice.between(1, 3)], nodes[dice.between(4, 7)]];
  const [allowEviction] = await Promise.all([
    fleet.protectedWorkload(budgeted, "database"),
    ...nodes.flatMap((node) => ["web", "cache"].map((app) => fleet.workload(node, `${app}-${node}`))),
  ]);
  await fleet.patchNode(cordonedBefore, { spec: { unschedulable: true } });
  const seen = await watchNodes(client, fleet, cordonedBefore);

  const ends = endsOf(nodes.length, setting);
  const tasks = [];
  const chores = [pace.reached(dice.between(5, 20) / 100).then(() => persist(allowEviction))];
  fleet.script(async (node, { spec }) => {
    if (spec.containers[0].command?.[0] === check.command[0]) return;
    const [{ cordoned }, apps] = await persist(() => Promise.all([fleet.marks(node), fleet.apps(node)]));
    tasks.push({ node, cordoned, apps });
    await ends[nodes.indexOf(node)]();
    if (node === culprit) return failureOn(fleet, node);
    chores.push(reboot(client, fleet, node));
  });
  const strategy = { type: "batch", batch: { size: nodes.length, order: "alphabetical" }, maxParallel: LIMIT };
  const run = await fleet.maintain(EVERY_STEP, { strategy, maxFailures: 1 });

  async function verify() {
    const status = await run.ended();
    await Promise.all(chores);
    const byNode = tasks.toSorted((a, b) => a.node.localeCompare(b.node));
    expect(byNode, "each task runs once, on a cordoned and drained node").toEqual(
      nodes.map((node) => ({ node, cordoned: true, apps: [] })),
    );
    expect(seen.mostOut, "the most nodes out at once").toBe(LIMIT);
    expect(fleet.peak()).toBeLessThanOrEqual(LIMIT);
    expect([...seen.unexplained], "cordons with neither a claim nor a reason").toEqual([]);
    const left = { [culprit]: LEFT_CORDONED, [cordonedBefore]: { ...FREE, cordoned: true } };
    for (const node of nodes) {
      expect(await fleet.marks(node), node).toEqual(left[node] ?? FREE);
      expect(status.nodes[node], node).toMatchObject(
        node === culprit ? { state: "Failed", reason: "TaskFailed", exitCode: 7 } : { state: "Succeeded" },
      );
    }
  }
  return { namespace: fleet.namespace, verify };
}
