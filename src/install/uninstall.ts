import { setTimeout as sleep } from "node:timers/promises";
import { ClusterJob } from "../api/cluster-job.js";
import { CRON_FINALIZER, LEFT_CORDONED_ANNOTATION, RUN_FINALIZER, RUN_LABEL } from "../api/names.js";
import { sanitizeLine } from "../kit/commands/sanitize.js";
import { type Client, hasCode, isNotFound, Job, keyOf, Node, Pod, UserError } from "../kit/index.js";
import { isClaimed, viewNode } from "../nodes/view.js";
import { deleteChild, removeResultFinalizer } from "../run/controller/child-requests.js";
import { patchNode } from "../run/controller/node-writer.js";
import { releaseWithoutRun } from "../run/maintenance/release.js";
import { attemptHasEnded } from "../run/status/conditions.js";
import { listNames } from "../run/status/messages.js";
import { viewJob, viewPod } from "../run/task/child-view.js";
import { SECOND } from "../time/instants.js";

const isOurs = (finalizer: string): boolean => finalizer === RUN_FINALIZER || finalizer === CRON_FINALIZER;

// The Job controller works from a cache, so it can make a pod, with our finalizer, for a Job that is already deleted.
const QUIET_PERIOD = 3 * SECOND;
const MAX_SWEEPS = 20;

export async function refuseWhileActive(client: Client, { force }: { force: boolean }): Promise<void> {
  if (force) return;
  const active = (await client.list(ClusterJob))
    .filter((run) => !attemptHasEnded(run))
    .map(({ metadata }) => keyOf(metadata));
  if (active.length === 0) return;
  throw new UserError(
    `These runs have not ended: ${listNames(active)}.\n` +
      "Wait for them or cancel them, or add --force to end their tasks now.",
  );
}

/** Runs after the controller is gone. Deletes every run, and cleans up their Jobs, pods and claims in its place. */
export async function removeRuns(client: Client): Promise<void> {
  for (let sweeps = 0; sweeps < MAX_SWEEPS; sweeps++) {
    if (!(await sweep(client))) return warnOfCordons(client);
    await sleep(QUIET_PERIOD);
  }
  throw new UserError(
    "Runs or their pods keep appearing.\nStop whatever creates them, such as a GitOps tool, and run this command again.",
  );
}

/** Names every such node, since no run will be left to show them. */
async function warnOfCordons(client: Client): Promise<void> {
  for await (const { items } of client.pages(Node)) {
    for (const { metadata, spec } of items) {
      const why = metadata.annotations?.[LEFT_CORDONED_ANNOTATION];
      if (why === undefined || !spec?.unschedulable) continue;
      console.error(
        `warning: node ${metadata.name} stays cordoned. ${sanitizeLine(why)}\n` +
          `Check the node, then run \`kubectl uncordon ${metadata.name}\`.`,
      );
    }
  }
}

/** Tells whether it found anything to do. */
async function sweep(client: Client): Promise<boolean> {
  // Children may be left even if someone has deleted the CRD.
  const runs = await client.list(ClusterJob).catch((error) => (isNotFound(error) ? [] : Promise.reject(error)));
  // Runs go first, so that a controller on someone's machine starts no more nodes.
  for (const { metadata } of runs) await client.delete(ClusterJob, metadata, { uid: metadata.uid });
  const jobs = await sweepChildren(client, Job);
  const pods = await sweepChildren(client, Pod);
  const withFinalizer = runs.filter(({ metadata }) => metadata.finalizers?.some(isOurs));
  for (const run of withFinalizer) await removeRunFinalizers(client, run);
  return (await sweepClaims(client)) || jobs || pods || withFinalizer.length > 0;
}

async function sweepClaims(client: Client): Promise<boolean> {
  let found = false;
  for await (const { items } of client.pages(Node)) {
    for (const node of items.map((item) => viewNode(item))) {
      if (!isClaimed(node)) continue;
      found = true;
      await patchNode(client, node, releaseWithoutRun(node, Date.now())).catch(ignoreConflict);
    }
  }
  return found;
}

/** The next sweep tries again. */
function ignoreConflict(error: unknown): void {
  if (!hasCode(error, 404, 409)) throw error;
}

async function sweepChildren(client: Client, kind: typeof Job | typeof Pod): Promise<boolean> {
  const ours = { labelSelector: RUN_LABEL };
  const children =
    kind === Job
      ? (await client.list(Job, ours)).map((job) => viewJob(job, 0))
      : (await client.list(Pod, ours)).map((pod) => viewPod(pod, 0));
  const live = children.filter(({ genuine, deleteBy }) => genuine && deleteBy === undefined);
  const withFinalizer = children.filter(({ hasResultFinalizer }) => hasResultFinalizer);
  await Promise.all(live.map((child) => deleteChild(client, child)));
  await Promise.all(withFinalizer.map((child) => removeResultFinalizer(client, child)));
  return live.length + withFinalizer.length > 0;
}

async function removeRunFinalizers(client: Client, run: ClusterJob): Promise<void> {
  const current = await client.find(ClusterJob, run.metadata);
  if (!current) return;
  const { resourceVersion, finalizers } = current.metadata;
  const metadata = { resourceVersion, finalizers: finalizers?.filter((name) => !isOurs(name)) };
  await client.patch(ClusterJob, run.metadata, { metadata }).catch(ignoreConflict);
}
