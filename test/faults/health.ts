import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { Deployment } from "../../src/kit/core/builtins.js";
import { persist } from "./background.js";
import { batchesOf, fleetOf, namesOf } from "./fleets.js";
import { endsOf } from "./pace.js";
import { expectCalledOnce, expectInOrder, HOOKS, image, lastEndOf, scriptRoles } from "./roles.js";

const PLACES = 2;

/** Each start needs a probe that passed before it, and that began after the end which freed its place. */
function expectPassForEachPlace(tasks, ends, probes) {
  const freedAt = [...Array(PLACES).fill(0), ...ends.toSorted((a, b) => a - b)];
  for (const [index, { node, startedAt }] of tasks.entries()) {
    const passes = probes.filter(
      (probe) => probe.exitCode === 0 && probe.startedAt >= freedAt[index] && probe.endedAt <= startedAt,
    );
    expect(passes, `passes between the freeing of ${node}'s place and its start`).not.toEqual([]);
  }
}

/**
 * A run with verify, a hook and one health check. The last task of a group breaks the application for a while, and one
 * node's verify fails at first. `setSick` tells the check's source.
 */
async function checkedRun(fleet, nodes, { check, groupSize, setSick }, setting) {
  const { dice } = setting;
  const ends = endsOf(nodes.length, setting);
  const unverified = new Set([dice.pick(nodes)]);
  const slowNode = [...unverified][0];
  const illnesses = [];
  const cures = [];
  let starts = 0;
  async function fallSick() {
    await setSick?.(true);
    const illness = { from: Date.now(), until: Infinity };
    illnesses.push(illness);
    const cure = () => {
      illness.until = Date.now();
      return setSick?.(false);
    };
    cures.push(sleep(dice.between(200, 2000)).then(cure));
  }
  const illnessAt = (time) => illnesses.find(({ from, until }) => from < time && time < until);
  const ran = scriptRoles(fleet, {
    async task(node) {
      const isLastOfGroup = ++starts % groupSize === 0 || starts === nodes.length;
      await ends[nodes.indexOf(node)]();
      if (isLastOfGroup) await fallSick();
    },
    verify: (node) => ({ exitCode: unverified.delete(node) ? 1 : 0 }),
    probe: () => ({ exitCode: illnessAt(Date.now()) ? 1 : 0 }),
  });
  const run = await fleet.submit({
    strategy: { ...batchesOf(groupSize), maxParallel: PLACES },
    verify: { command: ["verify"] },
    healthChecks: [{ name: "shop", holdSeconds: 0, ...check }],
    hooks: HOOKS,
  });

  async function verify() {
    const status = await run.until(({ hooks }) => hooks?.every(({ state }) => state !== "Pending"));
    await Promise.all(cures);
    expect(status).toMatchObject({ phase: "Completed", hooks: [{ event: "Completed", state: "Succeeded" }] });
    const tasks = ran("task");
    expect(tasks.map(({ node }) => node).sort()).toEqual(nodes);
    const verifiedAt = tasks.map((task) => {
      const tries = ran("verify").filter(({ node }) => node === task.node);
      const exitCodes = tries.map(({ exitCode }) => exitCode);
      expect(exitCodes, `verify on ${task.node}`).toEqual(task.node === slowNode ? [1, 0] : [0]);
      expectInOrder([task, ...tries].map((execution) => [execution]));
      return lastEndOf(tries);
    });
    for (const { pod, startedAt } of [...tasks, ...ran("hook")])
      expect(illnessAt(startedAt), `the illness during which ${fleet.namespace}/${pod} started`).toBeUndefined();
    if (check.probe) expectPassForEachPlace(tasks, verifiedAt, ran("probe"));
    expectCalledOnce(ran("hook"), ran("verify"));
  }
  return { namespace: fleet.namespace, verify };
}

export async function probedRun(cluster, executor, setting) {
  const nodes = namesOf(6 * setting.scale);
  const fleet = await fleetOf(cluster, executor, nodes);
  return checkedRun(fleet, nodes, { check: { probe: { image } }, groupSize: 4 }, setting);
}

/** The Deployment's pods fit on no node, so it is whole exactly while it wants none. */
export async function runBesideDeployment(cluster, executor, setting) {
  const { client } = cluster.sandbox;
  const nodes = namesOf(6 * setting.scale);
  const fleet = await fleetOf(cluster, executor, nodes);
  const ref = { name: "shop", namespace: fleet.namespace };
  const labels = { app: "shop" };
  const template = { metadata: { labels }, spec: { nodeSelector: labels, containers: [{ name: "shop", image }] } };
  await client.create(Deployment, {
    metadata: ref,
    spec: { replicas: 0, selector: { matchLabels: labels }, template },
  });
  const setSick = (isSick) => persist(() => client.patch(Deployment, ref, { spec: { replicas: isSick ? 1 : 0 } }));
  return checkedRun(fleet, nodes, { check: { workloads: {} }, groupSize: PLACES, setSick }, setting);
}
