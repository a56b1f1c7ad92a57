import * as z from "zod";
import { defineResource, type ObjectOf } from "../kit/index.js";
import { conditions } from "./fields/basics/conditions.js";
import { count, time } from "./fields/basics/scalars.js";
import { runTemplate } from "./fields/run-template.js";
import { GROUP, OWNER_NAME_RULE, VERSION } from "./names.js";

const spec = z.object({
  schedule: z.string().min(1).max(1000).describe('When to run, in the syntax of a CronJob, such as "30 2 * * *".'),
  timeZone: z.string().min(1).max(100).default("UTC").describe("The schedule's time zone, such as Europe/Berlin."),
  concurrencyPolicy: z
    .enum(["Allow", "Forbid", "Replace"])
    .default("Allow")
    .describe("If a run is still active at a tick: Allow starts another, Forbid waits for it, and Replace deletes it."),
  suspend: z.boolean().default(false).describe("While true, no tick starts a run. Active runs and triggers go on."),
  startingDeadlineSeconds: count.optional().describe("How late a tick may still start its run. Without it, any time."),
  successfulJobsHistoryLimit: count.default(3).describe("How many Completed runs to keep."),
  failedJobsHistoryLimit: count.default(1).describe("How many Failed runs to keep."),
  clusterJobTemplate: runTemplate.describe("The run to create. An edit applies to later runs only."),
});

const runReference = z.object({
  apiVersion: z.string().describe("The run's API version."),
  kind: z.string().describe("ClusterJob."),
  namespace: z.string().optional().describe("The run's namespace."),
  name: z.string().describe("The run's name."),
  uid: z.string().describe("The run's UID."),
});

const status = z
  .object({
    active: z.array(runReference).describe("The runs that have not ended, or whose tasks are still stopping."),
    lastScheduleTime: time.describe("The last tick that started a run."),
    lastMissedTime: time.describe("The last tick that could not start within startingDeadlineSeconds."),
    lastSuccessfulTime: time.describe("When a run last completed."),
    nextScheduleTime: time.describe("The next tick. Absent while suspended."),
    replacingFor: time.describe("Under Replace, the tick that waits for the old run's tasks to stop."),
    lastHandledTrigger: z.string().describe("The last value of the trigger annotation that was acted on or dropped."),
    lastDroppedTrigger: z.string().describe("The last value of the trigger annotation that was dropped under Forbid."),
    handledTriggers: count.describe("How many triggers have been acted on or dropped."),
    conditions: conditions.describe("Stalled, while the schedule or its time zone cannot be used."),
    observedGeneration: z.int().describe("The generation of the spec that this status describes."),
  })
  .partial();

export const ClusterCronJob = defineResource({
  group: GROUP,
  version: VERSION,
  kind: "ClusterCronJob",
  shortNames: ["clcj"],
  description: "Creates a ClusterJob on a schedule. Each run plans afresh.",
  spec: spec.describe("When to run, and what."),
  status: status.describe("The active runs, and the last and next tick."),
  rules: [OWNER_NAME_RULE],
  columns: [
    { name: "Schedule", type: "string", jsonPath: ".spec.schedule" },
    { name: "Timezone", type: "string", jsonPath: ".spec.timeZone" },
    { name: "Suspend", type: "boolean", jsonPath: ".spec.suspend" },
    { name: "Active", type: "string", jsonPath: ".status.active[0].name" },
    { name: "Last Schedule", type: "date", jsonPath: ".status.lastScheduleTime" },
    { name: "Next", type: "string", jsonPath: ".status.nextScheduleTime" },
    { name: "Stalled", type: "string", jsonPath: '.status.conditions[?(@.type=="Stalled")].reason' },
    { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
  ],
});

export type ClusterCronJob = ObjectOf<typeof ClusterCronJob>;
export type ClusterCronJobStatus = z.output<typeof status>;
