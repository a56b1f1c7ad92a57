import type { ClusterCronJob } from "../../api/cluster-cron-job.js";
import type { ClusterJob } from "../../api/cluster-job.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { stallOf } from "../lookup/cron-jobs.js";
import { objectTable, paragraphs, table } from "../view/layout.js";
import { tableOfRuns } from "../view/tables.js";
import { duration } from "../view/wording.js";

export function tableOfCronJobs(cronJobs: ClusterCronJob[], withNamespace: boolean, now: number): string {
  const rows = cronJobs.map((cronJob) => {
    const { metadata, status } = cronJob;
    const active = `${status?.active?.length ?? 0}`;
    const times = [ago(status?.lastSuccessfulTime, now), describeNext(cronJob, now)];
    return [metadata.namespace ?? "", metadata.name, describeSchedule(cronJob), active, ...times].map(sanitizeLine);
  });
  const header = ["NAMESPACE", "CRON JOB", "SCHEDULE", "ACTIVE", "LAST SUCCESS", "NEXT"];
  return objectTable(header, rows, withNamespace);
}

export function detailOfCronJob(cronJob: ClusterCronJob, runs: ClusterJob[], now: number): string {
  const { metadata, spec, status } = cronJob;
  const stall = stallOf(cronJob);
  const nextTime = !stall && !spec.suspend && status?.nextScheduleTime;
  const facts = [
    ["ClusterCronJob:", metadata.name],
    ["Schedule:", describeSchedule(cronJob)],
    stall ? ["Stalled:", stall.cause] : ["Next:", describeNext(cronJob, now) + (nextTime ? `, at ${nextTime}` : "")],
    ["Last success:", ago(status?.lastSuccessfulTime, now)],
  ];
  const history = runs.length > 0 ? tableOfRuns(runs, false, now) : "It has no runs.";
  return paragraphs(table(facts.map((row) => row.map(sanitizeLine))), [history]);
}

const describeSchedule = ({ spec }: ClusterCronJob): string => `${spec.schedule} (${spec.timeZone})`;

const ago = (time: string | undefined, now: number): string => (time ? `${duration(now - Date.parse(time))} ago` : "-");

function describeNext(cronJob: ClusterCronJob, now: number): string {
  const stall = stallOf(cronJob);
  if (stall) return stall.reason;
  if (cronJob.spec.suspend) return "Suspended";
  const next = cronJob.status?.nextScheduleTime;
  return next ? `in ${duration(Date.parse(next) - now)}` : "-";
}
