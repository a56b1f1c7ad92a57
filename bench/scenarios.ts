import type { ClusterSize } from "./harness/cluster.js";
import type { Measure } from "./harness/measure.js";
import type { Workload } from "./harness/workload.js";
import { measureBesideLargeRun } from "./subjects/beside-large-run.js";
import { measureBesideWebhook } from "./subjects/beside-webhook.js";
import { withBaseline, withEarlierBuilds } from "./subjects/earlier-builds.js";
import { measureFatNodes } from "./subjects/fat-nodes.js";
import { measureFloor } from "./subjects/floor.js";
import { measureIdle } from "./subjects/idle.js";
import { measureLockQueue } from "./subjects/lock-queue.js";
import { measureManyRuns } from "./subjects/many-runs.js";
import { measureMessages } from "./subjects/messages.js";
import { measureBesideJob } from "./subjects/neighbour.js";
import { measureBurst, measureJoins } from "./subjects/node-setup.js";
import { measureOutput } from "./subjects/output.js";
import { PEERS } from "./subjects/peer.js";
import { measureProduct } from "./subjects/product.js";
import { measureUptime } from "./subjects/uptime.js";

const builds = withEarlierBuilds(measureProduct);
const withFloor = { ...builds, floor: measureFloor };
const withPeers = { ...withFloor, ...PEERS };

export interface Scenario extends Workload, ClusterSize {
  /** What can be measured in this scenario, by the names that --subjects takes. */
  subjects: Record<string, Measure>;
}

export const SCENARIOS: Record<string, Scenario> = {
  "pod-1000": { executor: "Pod", nodes: 1000, subjects: withPeers },
  "pod-5000": { executor: "Pod", nodes: 5000, subjects: withPeers },
  "pod-200-batches": { executor: "Pod", nodes: 200, batch: 10, subjects: withPeers },
  "job-200": { executor: "Job", nodes: 200, subjects: withFloor },
  "job-20-serial": { executor: "Job", nodes: 20, batch: 1, subjects: withFloor },
  "pod-500": { executor: "Pod", nodes: 500, subjects: builds },
  "pod-500-batches": { executor: "Pod", nodes: 500, batch: 10, subjects: builds },
  "pod-5000-batches": { executor: "Pod", nodes: 5000, batch: 10, subjects: builds },
  "job-1000": { executor: "Job", nodes: 1000, subjects: withEarlierBuilds(measureBesideJob) },
  "beside-5000": { executor: "Pod", nodes: 5000, subjects: withEarlierBuilds(measureBesideLargeRun) },
  "beside-webhook": { executor: "Pod", nodes: 1000, subjects: withEarlierBuilds(measureBesideWebhook) },
  "lock-200": { executor: "Pod", nodes: 20, audit: true, subjects: withEarlierBuilds(measureLockQueue) },
  "runs-300": { executor: "Pod", nodes: 5000, audit: true, subjects: withEarlierBuilds(measureManyRuns) },
  "fat-5000": { executor: "Pod", nodes: 5000, subjects: withEarlierBuilds(measureFatNodes) },
  idle: { executor: "Pod", nodes: 5000, subjects: withEarlierBuilds(measureIdle) },
  "messages-5000": { executor: "Pod", nodes: 5000, nameLength: 60, subjects: withEarlierBuilds(measureMessages) },
  "output-5000": { executor: "Pod", nodes: 5000, logs: true, subjects: withBaseline(measureOutput) },
  "output-5000-failures": {
    executor: "Pod",
    nodes: 5000,
    logs: true,
    failures: 20,
    subjects: withBaseline(measureOutput),
  },
  uptime: { executor: "Pod", nodes: 3, real: true, subjects: withBaseline(measureUptime) },
  "setup-5000": { executor: "Pod", nodes: 5000, subjects: withBaseline(measureJoins) },
  "setup-burst": { executor: "Pod", nodes: 1, subjects: withBaseline(measureBurst) },
};
