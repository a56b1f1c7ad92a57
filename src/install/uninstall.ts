import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { ClusterJob } from "../api/cluster-job.js";
import {
  CRON_FINALIZER,
  LEFT_CORDONED_ANNOTATION,
  RUN_FINALIZER,
  RUN_LABEL,
  SETUP_DOMAIN,
  SETUP_FINALIZER,
} from "../api/names.js";
import { NodeSetup } from "../api/node-setup.js";
import { sanitizeLine } from "../kit/commands/sanitize.js";
import {
  type Client,
  hasCode,
  isNotFound,
  Job,
  type Kind,
  type KubeObject,
  keyOf,
  Node,
  type ObjectRef,
  Pod,
  type Stored,
  UserError,
} from "../kit/index.js";
import { isClaimed, viewNode } from "../nodes/view.js";
import { deleteChild, removeResultFinalizer } from "../run/controller/actions/child-requests.js";
import { patchNode } from "../run/controller/actions/node-writer.js";
import { releaseWithoutRun } from "../run/maintenance/release.js";
import { attemptHasEnded } from "../run/status/conditions.js";
import { listNames } from "../run/status/messages.js";
import { viewJob, viewPod } from "../run/task/child-view.js";
import { SECOND } from "../time/instants.js";

export const isOurFinalizer = (finalizer: string): boolean =>
  [RUN_FINALIZER, CRON_FINALIZER, SETUP_FINALIZER].includes(finalizer);

// The Job controller works from a cache, so it can make a pod, with our finalizer, for a Job that is already deleted.
const QUIET_PERIOD = 3 * SECOND;
const MAX_SWEEPS = 20;
const CONCURRENT_REQUESTS = 8;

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

/** Runs after the controller is gone. Deletes every NodeSetup and run, and cleans up after them in its place. */
export async function removeRuns(client: Client): Promise<void> {
  for (let sweeps = 0; sweeps < MAX_SWEEPS; sweeps++) {
    if (!(await sweep(client))) return warnOfCordons(client);
    await sleep(QUIET_PERIOD);
  }
  throw new UserError(
    "NodeSetups, runs or their pods keep appearing.\nStop whatever creates them, such as a GitOps tool, and run this command again.",
  );
}

/** Names each node that a run has left cordoned, since no run will be left to show it. `uids` picks runs or their owners. */
export async function warnOfCordons(client: Client, uids?: string[]): Promise<void> {
  for await (const { items } of client.pages(Node)) {
    for (const { metadata, spec } of items) {
      const why = metadata.annotations?.[LEFT_CORDONED_ANNOTATION];
      if (why === undefined || !spec?.unschedulable) continue;
      if (uids && !uids.some((uid) => why.includes(`(${uid})`))) continue;
      console.error(
        `warning: node ${metadata.name} stays cordoned. ${sanitizeLine(why)}\n` +
          `Check the node, then run \`kubectl uncordon ${metadata.name}\`.`,
      );
    }
  }
}

/** Tells whether it found anything to do. */
async function sweep(client: Client): Promise<boolean> {
  // NodeSetups and runs go first, so that a controller on someone's machine starts no more nodes.
  const setups = await deleteAll(client, NodeSetup);
  setups.forEach(warnOfStartupTaint);
  const runs = await deleteAll(client, ClusterJob);
  const found = [
    await sweepChildren(client, Job),
    await sweepChildren(client, Pod),
    await sweepFinalizers(client, ClusterJob, runs),
    await sweepFinalizers(client, NodeSetup, setups),
    await sweepNodes(client),
  ];
  return found.includes(true);
}

async function deleteAll<T extends KubeObject>(client: Client, kind: Kind<T, KubeObject>): Promise<Stored<T>[]> {
  // Someone may have deleted the CRD, or the installation may be older than the kind. The rest must still be cleaned up.
  const objects = await client.list(kind).catch((error) => (isNotFound(error) ? [] : Promise.reject(error)));
  for (const { metadata } of objects) await client.delete(kind, metadata, { uid: metadata.uid });
  return objects;
}

export function warnOfStartupTaint({ metadata, spec }: NodeSetup): void {
  if (!spec.startupTaint) return;
  console.error(
    `warning: the NodeSetup ${keyOf(metadata)} is deleted, and will no longer lift the taint ${spec.startupTaint}.\n` +
      "Take that taint out of your node pools' settings, and off the nodes that still have it.",
  );
}

/** Releases the claims and guards of runs, and removes the records of NodeSetups. */
async function sweepNodes(client: Client): Promise<boolean> {
  const limit = pLimit(CONCURRENT_REQUESTS);
  let found = false;
  for await (const { items } of client.pages(Node)) {
    for (const node of items.map((item) => viewNode(item))) {
      if (!isClaimed(node) && !node.guards?.own) continue;
      const release = isClaimed(node) ? releaseWithoutRun(node, Date.now()) : undefined;
      // The guards go even if the cordon stays, since nobody would be left to remove them later.
      const written = await patchNode(client, node, { ...release, guards: null }).catch(ignoreConflict);
      // A controller on someone's machine puts guards back, so they alone are no reason to sweep again.
      found ||= release !== undefined || !written;
    }
    const removed = await Promise.all(items.map((node) => limit(removeRecords, client, node)));
    found ||= removed.includes(true);
  }
  return found;
}

/** Goes by the keys, since records outlive their NodeSetups. Tells whether the node had any. */
async function removeRecords(client: Client, { metadata }: Stored<Node>): Promise<boolean> {
  const recordsIn = (map = {}) => Object.keys(map).filter((key) => key.includes(`.${SETUP_DOMAIN}/`));
  const without = (keys: string[]) => Object.fromEntries(keys.map((key) => [key, null]));
  const [labels, annotations] = [recordsIn(metadata.labels), recordsIn(metadata.annotations)];
  if (labels.length + annotations.length === 0) return false;
  const patch = { metadata: { labels: without(labels), annotations: without(annotations) } };
  await client.patch(Node, metadata, patch).catch(ignoreConflict);
  return true;
}

/** The next sweep tries again. */
function ignoreConflict(error: unknown): undefined {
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

async function sweepFinalizers(client: Client, kind: Kind, objects: Stored<KubeObject>[]): Promise<boolean> {
  const withFinalizer = objects.filter(({ metadata }) => metadata.finalizers?.some(isOurFinalizer));
  for (const { metadata } of withFinalizer) await removeFinalizers(client, kind, metadata);
  return withFinalizer.length > 0;
}

async function removeFinalizers(client: Client, kind: Kind, ref: ObjectRef): Promise<void> {
  const current = await client.find(kind, ref);
  if (!current) return;
  const { resourceVersion, finalizers } = current.metadata;
  const metadata = { resourceVersion, finalizers: finalizers?.filter((name) => !isOurFinalizer(name)) };
  await client.patch(kind, ref, { metadata }).catch(ignoreConflict);
}
