import type { ClusterCronJob, ClusterCronJobStatus } from "../api/cluster-cron-job.js";
import { ClusterJob } from "../api/cluster-job.js";
import { HANDLED_TRIGGER_ANNOTATION, TRIGGER_ANNOTATION } from "../api/names.js";
import { apiVersionOf, conditionFor } from "../kit/index.js";
import { expiring } from "../owner/owned-run.js";
import type { RunEvent } from "../run/status/events.js";
import { parseSchedule, type Schedule } from "../time/cron/schedule.js";
import { earliest, formatTime, parseTime, timeoutEnd } from "../time/instants.js";
import { type Occasion, oldestFirst, type RunView } from "./run-view.js";

export interface CronDecision {
  /** Start a run for this, and decide again with that run among the others. */
  start?: Occasion;
  status: ClusterCronJobStatus;
  /** To be recorded if the status is new. */
  events: RunEvent[];
  /** Active runs to delete under Replace. Act on this list and the next two only once the status is stored. */
  replace: RunView[];
  /** Runs to delete because they are past a history limit. */
  expire: RunView[];
  /** Runs that no longer need our finalizer. */
  recorded: RunView[];
  wakeAt?: number;
}

function latestOf(stored: string | undefined, times: (number | undefined)[]): string | undefined {
  const latest = Math.max(parseTime(stored) ?? 0, ...times.map((time) => time ?? 0));
  return latest > 0 ? formatTime(latest) : undefined;
}

/** Copies what the runs show into status. Until that is stored, a run is the only proof that its tick or trigger fired. */
function statusFromRuns({ metadata, status = {} }: ClusterCronJob, runs: readonly RunView[]): ClusterCronJobStatus {
  const stored = { value: status.lastHandledTrigger, number: status.handledTriggers };
  const trigger = runs.reduce(
    (last, { trigger }) => (trigger && trigger.number > (last.number ?? 0) ? trigger : last),
    stored,
  );
  const active = runs
    .filter((run) => run.active)
    .map(({ namespace, name, uid }) => ({
      apiVersion: apiVersionOf(ClusterJob),
      kind: ClusterJob.kind,
      namespace,
      name,
      uid,
    }));
  return {
    active: active.length > 0 ? active : undefined,
    lastScheduleTime: latestOf(
      status.lastScheduleTime,
      runs.map(({ tick }) => tick),
    ),
    lastSuccessfulTime: latestOf(
      status.lastSuccessfulTime,
      runs.map(({ end }) => (end?.succeeded ? end.at : 0)),
    ),
    lastMissedTime: status.lastMissedTime,
    // The annotation comes last, because more users may edit it than may start a run.
    lastHandledTrigger: trigger.value ?? metadata.annotations?.[HANDLED_TRIGGER_ANNOTATION],
    lastDroppedTrigger: status.lastDroppedTrigger,
    handledTriggers: trigger.number,
    observedGeneration: metadata.generation,
  };
}

function beyondHistory({ spec }: ClusterCronJob, runs: readonly RunView[]): RunView[] {
  const past = runs.filter(({ active, deleting }) => !active && !deleting).toReversed();
  return [
    ...past.filter(({ end }) => end?.succeeded).slice(spec.successfulJobsHistoryLimit),
    ...past.filter(({ end }) => !end?.succeeded).slice(spec.failedJobsHistoryLimit),
  ];
}

function markStalled(cronJob: ClusterCronJob, message: string, now: number, decision: CronDecision): void {
  const before = cronJob.status?.conditions?.find(({ type }) => type === "Stalled");
  const cause = { reason: "InvalidSchedule", message } as const;
  decision.status.conditions = [conditionFor(cronJob, { type: "Stalled", status: "True", ...cause }, now)];
  if (before?.message !== message) decision.events.push({ type: "Warning", ...cause });
}

function handleTrigger(cronJob: ClusterCronJob, decision: CronDecision): Occasion | undefined {
  const { status } = decision;
  const value = cronJob.metadata.annotations?.[TRIGGER_ANNOTATION];
  if (!value || value === status.lastHandledTrigger) return undefined;
  const number = (status.handledTriggers ?? 0) + 1;
  const [active] = status.active ?? [];
  if (!active || cronJob.spec.concurrencyPolicy !== "Forbid") return { trigger: { value, number } };

  status.lastHandledTrigger = value;
  status.lastDroppedTrigger = value;
  status.handledTriggers = number;
  const message = `The trigger was dropped: ${active.name} is still active, and concurrencyPolicy is Forbid.`;
  decision.events.push({ type: "Warning", reason: "TriggerDropped", message });
  return undefined;
}

function handleTick(
  cronJob: ClusterCronJob,
  schedule: Schedule,
  now: number,
  decision: CronDecision,
): Occasion | undefined {
  const { metadata, spec } = cronJob;
  const since = parseTime(decision.status.lastScheduleTime ?? metadata.creationTimestamp);
  const nextTick = schedule.next(Math.max(now, since));
  if (nextTick !== undefined) decision.wakeAt = earliest(decision.wakeAt, nextTick);
  decision.status.nextScheduleTime = nextTick === undefined ? undefined : formatTime(nextTick);

  const tick = now > since ? schedule.latest(since, now) : undefined;
  if (tick === undefined) return undefined;
  // Once a tick has deleted the old run, it must start its own, even past startingDeadlineSeconds.
  const isOwed = (parseTime(cronJob.status?.replacingFor) ?? 0) > since;
  if (isOwed) decision.status.replacingFor = cronJob.status?.replacingFor;
  if (isOwed || now < timeoutEnd(tick, spec.startingDeadlineSeconds ?? Infinity)) return { tick };
  if (tick === parseTime(decision.status.lastMissedTime)) return undefined;
  decision.status.lastMissedTime = formatTime(tick);
  const message = `The tick at ${formatTime(tick)} could not start within startingDeadlineSeconds.`;
  decision.events.push({ type: "Warning", reason: "TickMissed", message });
  return undefined;
}

/** What to do next about a ClusterCronJob, given all the runs that it owns. It does no I/O and reads no clock. */
export function decideCron(cronJob: ClusterCronJob, owned: readonly RunView[], now: number): CronDecision {
  const { metadata, spec } = cronJob;
  const runs = owned.toSorted(oldestFirst);
  const isOver = ({ end, deleting }: RunView): boolean => end !== undefined || deleting;
  const expiry = expiring(beyondHistory(cronJob, runs), now);
  const decision: CronDecision = {
    status: statusFromRuns(cronJob, runs),
    events: [],
    replace: [],
    expire: expiry.due,
    wakeAt: expiry.wakeAt < Infinity ? expiry.wakeAt : undefined,
    recorded: runs.filter((run) => run.finalizerIndex >= 0 && isOver(run)),
  };
  if (metadata.deletionTimestamp) return decision;

  const schedule = parseSchedule(spec.schedule, spec.timeZone, parseTime(metadata.creationTimestamp));
  if (typeof schedule === "string") markStalled(cronJob, schedule, now, decision);
  const tick = typeof schedule === "string" || spec.suspend ? undefined : handleTick(cronJob, schedule, now, decision);
  const trigger = handleTrigger(cronJob, decision);
  // Under Replace a second run would only delete the first, so one serves both.
  const due = trigger && spec.concurrencyPolicy === "Replace" ? { ...tick, ...trigger } : (trigger ?? tick);
  if (!due) return decision;

  const active = runs.filter((run) => run.active);
  if (active.length === 0 || spec.concurrencyPolicy === "Allow") decision.start = due;
  else if (spec.concurrencyPolicy === "Replace") {
    decision.replace = active.filter(({ deleting }) => !deleting);
    decision.status.replacingFor = due.tick === undefined ? undefined : formatTime(due.tick);
  }
  return decision;
}
