import { expect } from "vitest";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { RUN_LABEL, TRIGGER_ANNOTATION } from "../../src/api/names.js";
import { latch, runManifest } from "../support/cluster.js";
import { persist } from "./background.js";
import { fleetOf, namesOf } from "./fleets.js";
import { expectCalledOnce, expectInOrder, HOOKS, scriptRoles } from "./roles.js";

const RUNS = 4;
const isTriggered = (run) => run.startsWith("cron-m");

/**
 * `task` gets the number of its run, from 1 in the order in which the nodes saw them, and whether it is the last of that
 * run to start. The history limit of 0 deletes each run as early as can be, which tempts the controller to make it again.
 */
async function schedule(cluster, executor, { scale }, { task, hooks, ...spec }) {
  const { client } = cluster.sandbox;
  const nodes = namesOf(scale + 1);
  const fleet = await fleetOf(cluster, executor, nodes);
  const { namespace } = fleet;
  const ref = { name: "cron", namespace };
  const starts = new Map();
  const patch = (change) => persist(() => client.patch(ClusterCronJob, ref, change));
  const cron = {
    namespace,
    suspend: () => patch({ spec: { suspend: true } }),
    trigger: (number) => patch({ metadata: { annotations: { [TRIGGER_ANNOTATION]: `trigger ${number}` } } }),
    runNames: () => [...starts.keys()],
    /** For each run, what the nodes ran in this role. */
    byRun: (role) => cron.runNames().map((run) => ran(role).filter(({ labels }) => labels[RUN_LABEL] === run)),
    /** Waits for the last run to be deleted, and checks that every node ran once in each. Resolves with the status. */
    async rests() {
      await expect.poll(() => starts.size, { message: `runs in ${namespace}` }).toBeGreaterThanOrEqual(RUNS);
      const read = () => client.get(ClusterCronJob, ref);
      const isQuiet = ({ metadata, spec, status }) =>
        spec.suspend && status.observedGeneration === metadata.generation && !status.active;
      await expect.poll(read).toSatisfy(isQuiet);
      await expect.poll(() => client.list(ClusterJob, { namespace })).toEqual([]);
      for (const tasks of cron.byRun("task"))
        expect(tasks.map(({ node }) => node).sort(), `${namespace}/${tasks[0].labels[RUN_LABEL]}`).toEqual(nodes);
      return (await read()).status;
    },
  };
  const ran = scriptRoles(fleet, {
    task(_node, run) {
      starts.set(run, (starts.get(run) ?? 0) + 1);
      return task(cron.runNames().indexOf(run) + 1, starts.get(run) === nodes.length);
    },
  });
  const template = runManifest({ executor, hooks }, { pod: { nodeSelector: { fleet: namespace } } });
  const limits = { successfulJobsHistoryLimit: 0, failedJobsHistoryLimit: 0 };
  await client.create(ClusterCronJob, {
    metadata: ref,
    spec: { schedule: "@every 2s", ...limits, clusterJobTemplate: { spec: template.spec }, ...spec },
  });
  return cron;
}

const workloadOf = ({ namespace }, verify) => ({ kind: "ClusterCronJob", namespace, verify });
const shareOf = (number) => Math.min(number / RUNS, 1);

/** A tick is always due. One trigger competes with the ticks, and is dropped unless it finds no run active. */
export async function ticksUnderForbid(cluster, executor, setting) {
  const { pace } = setting;
  const cron = await schedule(cluster, executor, setting, {
    concurrencyPolicy: "Forbid",
    hooks: HOOKS,
    async task(number, isLast) {
      if (number === RUNS && isLast) await cron.suspend();
      await pace.reached(shareOf(number));
      if (number === 2 && isLast) await cron.trigger(1);
    },
  });
  return workloadOf(cron, async () => {
    const status = await cron.rests();
    const tasks = cron.byRun("task");
    expectInOrder(tasks);
    for (const [index, hooks] of cron.byRun("hook").entries()) expectCalledOnce(hooks, tasks[index]);
    expect(cron.runNames().filter(isTriggered)).toHaveLength(status.lastDroppedTrigger ? 0 : 1);
    const ticks = cron.runNames().flatMap((run) => (isTriggered(run) ? [] : Number(run.replace("cron-", ""))));
    expect(ticks).toEqual(ticks.toSorted());
    expect(Date.parse(status.lastScheduleTime)).toBe(ticks.at(-1) * 1000);
  });
}

/** Each run triggers the next. Under Allow that comes as it ends, and under Replace its tasks never end by themselves. */
const triggersUnder = (concurrencyPolicy) => async (cluster, executor, setting) => {
  const cron = await schedule(cluster, executor, setting, {
    concurrencyPolicy,
    suspend: true,
    async task(number, isLast) {
      await setting.pace.reached(shareOf(number));
      if (number >= RUNS) return;
      if (isLast) await cron.trigger(number + 1);
      if (concurrencyPolicy === "Replace") await latch().opened;
    },
  });
  await cron.trigger(1);
  return workloadOf(cron, async () => {
    expect(await cron.rests()).toMatchObject({ handledTriggers: RUNS, lastHandledTrigger: `trigger ${RUNS}` });
    expect(cron.runNames().map(isTriggered), "one run for each trigger").toEqual(Array(RUNS).fill(true));
    if (concurrencyPolicy === "Replace") expectInOrder(cron.byRun("task"));
  });
};

export const triggersUnderAllow = triggersUnder("Allow");
export const triggersUnderReplace = triggersUnder("Replace");
