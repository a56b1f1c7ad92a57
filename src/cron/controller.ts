import pLimit from "p-limit";
import { ClusterCronJob } from "../api/cluster-cron-job.js";
import { ClusterJob } from "../api/cluster-job.js";
import { HANDLED_TRIGGER_ANNOTATION } from "../api/names.js";
import {
  type Context,
  defineController,
  type MetricsContext,
  type ObjectRef,
  type ReconcileContext,
} from "../kit/index.js";
import { type Sample, scrapedGauge } from "../metrics/scraped-gauge.js";
import {
  createRun,
  deleteOldRun,
  OWNER_OPTIONS,
  OWNER_PERMISSION,
  removeOwnersFinalizer,
  watchOwnedRuns,
} from "../owner/controller.js";
import type { RunEvent } from "../run/status/events.js";
import { earliest, parseTime, SECOND } from "../time/instants.js";
import { type CronDecision, decideCron } from "./decide.js";
import { CRON_OWNERSHIP, type RunView, runManifest, viewRun } from "./run-view.js";

type CronContext = ReconcileContext<ClusterCronJob>;

const RETRY_AFTER = 5 * SECOND;

// Many schedules tick in the same second, and each list keeps a page of runs in memory. No webhook can delay a list.
const limitLists = pLimit(16);

const ownRuns = watchOwnedRuns(CRON_OWNERSHIP, viewRun);

/** By the ClusterCronJob's UID: the run whose create got no answer, for as long as it may yet arrive. */
const awaitedRuns = new Map<string, { name?: string; until: number }>();

async function freeOrphans(ref: ObjectRef, ownerUid: string | undefined, context: Context): Promise<void> {
  const withFinalizer = ownRuns.of(ref, context).filter(({ finalizerIndex }) => finalizerIndex >= 0);
  const isOrphan = (run: RunView, uid?: string): boolean => run.ownerUid === undefined || run.ownerUid !== uid;
  if (!withFinalizer.some((run) => isOrphan(run, ownerUid))) return;
  const owner = ref.name ? await context.client.find(ClusterCronJob, ref) : undefined;
  for (const run of withFinalizer)
    if (isOrphan(run, owner?.metadata.uid)) await removeOwnersFinalizer(context.client, run, CRON_OWNERSHIP);
}

async function decideAndStart(cronJob: ClusterCronJob, context: CronContext): Promise<CronDecision> {
  const { namespace, uid } = cronJob.metadata;
  const isOurs = ({ ownerUid }: RunView): boolean => ownerUid === uid;
  const cached = ownRuns.of(cronJob.metadata, context).filter(isOurs);
  const guess = decideCron(cronJob, cached, Date.now());
  const missesRun = cronJob.status?.active?.some((active) => !cached.some((run) => run.uid === active.uid));
  if (!guess.start && guess.replace.length === 0 && guess.events.length === 0 && !missesRun) return guess;

  // The cache may lack a run that was just created, so list the runs before starting or dropping anything.
  const runs: RunView[] = [];
  await limitLists(async () => {
    for await (const { items } of context.client.pages(ClusterJob, { namespace })) {
      runs.push(...items.map(viewRun).filter(isOurs));
    }
  });
  const now = Date.now();
  const decision = decideCron(cronJob, runs, now);
  if (!decision.start) return decision;
  for (const [key, { until }] of awaitedRuns) if (now >= until) awaitedRuns.delete(key);
  const awaited = awaitedRuns.get(uid);
  if (awaited && !runs.some(({ name }) => name === awaited.name))
    return { ...decision, wakeAt: earliest(decision.wakeAt, awaited.until) };

  const manifest = runManifest(cronJob, decision.start, runs);
  const { run: started, mayArriveUntil } = await createRun(manifest, context);
  if (mayArriveUntil) awaitedRuns.set(uid, { name: manifest.metadata.name, until: mayArriveUntil });
  // Do the rest anyway: deleting an old run may free the quota that refused this one.
  if (!started) return { ...decision, wakeAt: earliest(decision.wakeAt, now + RETRY_AFTER) };
  const next = decideCron(cronJob, [...runs, viewRun(started)], now);
  return { ...next, events: [...decision.events, ...next.events.filter(({ reason }) => reason === "TriggerDropped")] };
}

async function reconcile(cronJob: ClusterCronJob, context: CronContext) {
  const { client } = context;
  const { status, events, replace, expire, recorded, wakeAt } = await decideAndStart(cronJob, context);
  if (await context.writeStatus(status)) for (const event of events) context.record(event);
  for (const run of replace) {
    await client.delete(ClusterJob, run, { uid: run.uid });
    context.record({
      type: "Normal",
      reason: "RunReplaced",
      message: `Deleted ${run.name} to make way for a new run.`,
    } satisfies RunEvent);
  }
  for (const run of expire) await deleteOldRun(client, run);
  for (const run of recorded) await removeOwnersFinalizer(client, run, CRON_OWNERSHIP);
  await freeOrphans(cronJob.metadata, cronJob.metadata.uid, context);
  if (status.lastHandledTrigger) await context.setAnnotation(HANDLED_TRIGGER_ANNOTATION, status.lastHandledTrigger);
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
  watches: [ownRuns.watch],
  permissions: [OWNER_PERMISSION],
  ...OWNER_OPTIONS,
  metrics,
  reconcile,
  gone: (ref, context) => freeOrphans(ref, undefined, context).then(() => undefined),
});
