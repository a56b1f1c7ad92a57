import { ClusterCronJob } from "../api/cluster-cron-job.js";
import { ClusterJob } from "../api/cluster-job.js";
import { CRON_FINALIZER, CRON_LABEL } from "../api/names.js";
import type { Client } from "../kit/index.js";
import {
  type Context,
  defineController,
  defineSource,
  isNotFound,
  keyOf,
  type MetricsContext,
  messageOf,
  type ObjectRef,
  type ReconcileContext,
  watch,
} from "../kit/index.js";
import { type Sample, scrapedGauge } from "../metrics/scraped-gauge.js";
import { parseTime, SECOND } from "../time/instants.js";
import { type CronDecision, decideCron } from "./decide.js";
import { type Occasion, type RunView, runManifest, viewRun } from "./run-view.js";

type CronContext = ReconcileContext<ClusterCronJob>;

const RETRY_AFTER = 5 * SECOND;

const cronJobOf = ({ namespace, cronJob }: RunView): ObjectRef => ({ namespace, name: cronJob });

const runSource = defineSource(ClusterJob, {
  labelSelector: CRON_LABEL,
  project: viewRun,
  index: (run: RunView) => keyOf(cronJobOf(run)),
});

async function release(client: Client, run: RunView): Promise<void> {
  // Not against the resourceVersion, which each write of the run's status would change.
  const path = `/metadata/finalizers/${run.finalizerIndex}`;
  const patch = [
    { op: "test", path: "/metadata/uid", value: run.uid },
    { op: "test", path, value: CRON_FINALIZER },
    { op: "remove", path },
  ];
  try {
    await client.patch(ClusterJob, run, patch, { type: "json" });
  } catch (error) {
    // If the run has changed, the watch brings it back.
    const current = isNotFound(error) ? undefined : await client.find(ClusterJob, run);
    if (current?.metadata.resourceVersion === run.resourceVersion) throw error;
  }
}

async function releaseOrphans(ref: ObjectRef, ownerUid: string | undefined, context: Context): Promise<void> {
  const withFinalizer = [...context.cache(runSource).indexed(keyOf(ref))].filter(
    ({ finalizerIndex }) => finalizerIndex >= 0,
  );
  const isOrphan = (run: RunView, uid?: string): boolean => run.ownerUid === undefined || run.ownerUid !== uid;
  if (!withFinalizer.some((run) => isOrphan(run, ownerUid))) return;
  const owner = ref.name ? await context.client.find(ClusterCronJob, ref) : undefined;
  for (const run of withFinalizer) if (isOrphan(run, owner?.metadata.uid)) await release(context.client, run);
}

async function start(cronJob: ClusterCronJob, occasion: Occasion, context: CronContext): Promise<RunView | undefined> {
  try {
    const run = await context.client.create(ClusterJob, runManifest(cronJob, occasion));
    context.record({ type: "Normal", reason: "RunCreated", message: `Created ${run.metadata.name}.` });
    return viewRun(run);
  } catch (error) {
    context.record({ type: "Warning", reason: "FailedCreate", message: messageOf(error) });
    // A run that may exist is found by the list of the next pass.
    return undefined;
  }
}

async function decideAndStart(cronJob: ClusterCronJob, context: CronContext): Promise<CronDecision> {
  const { name, namespace, uid } = cronJob.metadata;
  const isOurs = ({ ownerUid }: RunView): boolean => ownerUid === uid;
  const cached = [...context.cache(runSource).indexed(keyOf(cronJob.metadata))].filter(isOurs);
  const guess = decideCron(cronJob, cached, Date.now());
  const missesRun = cronJob.status?.active?.some((active) => !cached.some((run) => run.uid === active.uid));
  if (!guess.start && guess.replace.length === 0 && guess.events.length === 0 && !missesRun) return guess;

  // The cache may lack a run that was just created, so nothing is started or dropped on its word.
  const listed = await context.client.list(ClusterJob, { namespace, labelSelector: `${CRON_LABEL}=${name}` });
  const runs = listed.map(viewRun).filter(isOurs);
  const now = Date.now();
  const decision = decideCron(cronJob, runs, now);
  if (!decision.start) return decision;
  const started = await start(cronJob, decision.start, context);
  // The rest still has to be done: it may be an old run that uses up the quota.
  if (!started) return { ...decision, wakeAt: Math.min(decision.wakeAt ?? Infinity, now + RETRY_AFTER) };
  const next = decideCron(cronJob, [...runs, started], now);
  return { ...next, events: [...decision.events, ...next.events.filter(({ reason }) => reason === "TriggerDropped")] };
}

async function reconcile(cronJob: ClusterCronJob, context: CronContext) {
  const { client } = context;
  const { status, events, replace, expire, release: recorded, wakeAt } = await decideAndStart(cronJob, context);
  if (await context.writeStatus(status)) for (const event of events) context.record(event);
  for (const run of replace) {
    await client.delete(ClusterJob, run, { uid: run.uid });
    context.record({
      type: "Normal",
      reason: "RunReplaced",
      message: `Deleted ${run.name} to make way for a new run.`,
    });
  }
  // The version keeps a run that was retried a moment ago.
  for (const run of expire)
    await client.delete(ClusterJob, run, { uid: run.uid, resourceVersion: run.resourceVersion });
  for (const run of recorded) await release(client, run);
  await releaseOrphans(cronJob.metadata, cronJob.metadata.uid, context);
  return { wakeAt };
}

function metrics({ registry, cache }: MetricsContext): void {
  const name = "clusterjob_cron_last_success_timestamp_seconds";
  scrapedGauge(registry, { name, help: "When a run of each ClusterCronJob last completed.", label: "name" }, () =>
    [...cache(ClusterCronJob).values()].flatMap(({ metadata, status }): Sample[] => {
      const at = parseTime(status?.lastSuccessfulTime);
      return at ? [[metadata.namespace, metadata.name, at / SECOND]] : [];
    }),
  );
}

export const cronController = defineController({
  for: ClusterCronJob,
  watches: [watch(runSource, (next, previous) => [next, previous].flatMap((run) => (run ? cronJobOf(run) : [])))],
  permissions: [{ kind: ClusterJob, verbs: ["get", "create", "patch", "delete"] }],
  reconcilesDeleted: true,
  metrics,
  reconcile,
  gone: (ref, context) => releaseOrphans(ref, undefined, context).then(() => undefined),
});
