import { ClusterCronJob } from "../api/cluster-cron-job.js";
import { ClusterJob } from "../api/cluster-job.js";
import { CRON_FINALIZER, HANDLED_TRIGGER_ANNOTATION } from "../api/names.js";
import {
  type Client,
  type Context,
  defineController,
  defineSource,
  type InputOf,
  isNotFound,
  keyOf,
  type MetricsContext,
  messageOf,
  type ObjectRef,
  type ReconcileContext,
  watch,
} from "../kit/index.js";
import { type Sample, scrapedGauge } from "../metrics/scraped-gauge.js";
import type { RunEvent } from "../run/status/events.js";
import { parseTime, SECOND } from "../time/instants.js";
import { type CronDecision, decideCron } from "./decide.js";
import { type RunView, runManifest, viewRun } from "./run-view.js";

type CronContext = ReconcileContext<ClusterCronJob>;

const RETRY_AFTER = 5 * SECOND;

const cronJobOf = ({ namespace, cronJob }: RunView): ObjectRef => ({ namespace, name: cronJob });

// The owner reference says whose run it is. There is no label selector, because anyone can edit a label.
const runSource = defineSource(ClusterJob, {
  project(run: ClusterJob) {
    const view = viewRun(run);
    return view.ownerUid !== undefined || view.finalizerIndex >= 0 ? view : undefined;
  },
  index: (run: RunView) => keyOf(cronJobOf(run)),
});

function report(context: CronContext, event: RunEvent): void {
  context.record(event);
}

async function removeCronFinalizer(client: Client, run: RunView): Promise<void> {
  // A JSON patch with tests, since a resourceVersion would conflict with every write of the run's status.
  const path = `/metadata/finalizers/${run.finalizerIndex}`;
  const patch = [
    { op: "test", path: "/metadata/uid", value: run.uid },
    { op: "test", path, value: CRON_FINALIZER },
    { op: "remove", path },
  ];
  try {
    await client.patch(ClusterJob, run, patch, { type: "json" });
  } catch (error) {
    // If the run has changed, its watch event starts another try.
    const current = isNotFound(error) ? undefined : await client.find(ClusterJob, run);
    if (current?.metadata.resourceVersion === run.resourceVersion) throw error;
  }
}

async function freeOrphans(ref: ObjectRef, ownerUid: string | undefined, context: Context): Promise<void> {
  const withFinalizer = [...context.cache(runSource).indexed(keyOf(ref))].filter(
    ({ finalizerIndex }) => finalizerIndex >= 0,
  );
  const isOrphan = (run: RunView, uid?: string): boolean => run.ownerUid === undefined || run.ownerUid !== uid;
  if (!withFinalizer.some((run) => isOrphan(run, ownerUid))) return;
  const owner = ref.name ? await context.client.find(ClusterCronJob, ref) : undefined;
  for (const run of withFinalizer)
    if (isOrphan(run, owner?.metadata.uid)) await removeCronFinalizer(context.client, run);
}

async function start(manifest: InputOf<typeof ClusterJob>, context: CronContext): Promise<RunView | undefined> {
  try {
    const run = await context.client.create(ClusterJob, manifest);
    report(context, { type: "Normal", reason: "RunCreated", message: `Created ${run.metadata.name}.` });
    return viewRun(run);
  } catch (error) {
    report(context, { type: "Warning", reason: "FailedCreate", message: messageOf(error) });
    // If the create went through after all, the next pass finds the run.
    return undefined;
  }
}

async function decideAndStart(cronJob: ClusterCronJob, context: CronContext): Promise<CronDecision> {
  const { namespace, uid } = cronJob.metadata;
  const isOurs = ({ ownerUid }: RunView): boolean => ownerUid === uid;
  const cached = [...context.cache(runSource).indexed(keyOf(cronJob.metadata))].filter(isOurs);
  const guess = decideCron(cronJob, cached, Date.now());
  const missesRun = cronJob.status?.active?.some((active) => !cached.some((run) => run.uid === active.uid));
  if (!guess.start && guess.replace.length === 0 && guess.events.length === 0 && !missesRun) return guess;

  // The cache may lack a run that was just created, so list the runs before starting or dropping anything.
  const runs: RunView[] = [];
  for await (const { items } of context.client.pages(ClusterJob, { namespace })) {
    runs.push(...items.map(viewRun).filter(isOurs));
  }
  const now = Date.now();
  const decision = decideCron(cronJob, runs, now);
  if (!decision.start) return decision;
  const started = await start(runManifest(cronJob, decision.start, runs), context);
  // Do the rest anyway: deleting an old run may free the quota that refused this one.
  if (!started) return { ...decision, wakeAt: Math.min(decision.wakeAt ?? Infinity, now + RETRY_AFTER) };
  const next = decideCron(cronJob, [...runs, started], now);
  return { ...next, events: [...decision.events, ...next.events.filter(({ reason }) => reason === "TriggerDropped")] };
}

async function reconcile(cronJob: ClusterCronJob, context: CronContext) {
  const { client } = context;
  const { status, events, replace, expire, recorded, wakeAt } = await decideAndStart(cronJob, context);
  if (await context.writeStatus(status)) for (const event of events) report(context, event);
  for (const run of replace) {
    await client.delete(ClusterJob, run, { uid: run.uid });
    report(context, {
      type: "Normal",
      reason: "RunReplaced",
      message: `Deleted ${run.name} to make way for a new run.`,
    });
  }
  // With the resourceVersion, a run that was retried a moment ago is not deleted.
  for (const run of expire)
    await client.delete(ClusterJob, run, { uid: run.uid, resourceVersion: run.resourceVersion });
  for (const run of recorded) await removeCronFinalizer(client, run);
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
  watches: [watch(runSource, (next, previous) => [next, previous].flatMap((run) => (run ? cronJobOf(run) : [])))],
  permissions: [{ kind: ClusterJob, verbs: ["get", "create", "patch", "delete"] }],
  reconcilesDeleted: true,
  metrics,
  reconcile,
  gone: (ref, context) => freeOrphans(ref, undefined, context).then(() => undefined),
});
