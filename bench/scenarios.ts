import type { ClusterSize } from "./harness/cluster.js";
import type { Measure } from "./harness/measure.js";
import type { Workload } from "./harness/workload.js";
import { measureBaseline, measureReleased } from "./subjects/earlier-builds.js";
import { measureFatNodes } from "./subjects/fat-nodes.js";
import { measureFloor } from "./subjects/floor.js";
import { measureIdle } from "./subjects/idle.js";
import { measureMessages } from "./subjects/messages.js";
import { measureBesideJob } from "./subjects/neighbour.js";
import { measureBurst, measureJoins } from "./subjects/node-setup.js";
import { measureOutput } from "./subjects/output.js";
import { PEERS } from "./subjects/peer.js";
import { measureProduct } from "./subjects/product.js";
import { measureBesideSmallRun } from "./subjects/small-run.js";
import { measureUptime } from "./subjects/uptime.js";

const alone = { product: measureProduct };
const withBaselines = { ...alone, baseline: measureBaseline, released: measureReleased, floor: measureFloor };
const withPeers = { ...withBaselines, ...PEERS };

export interface Scenario extends Workload, ClusterSize {
  /** What can be measured in this scenario, by the names that --subjects takes. */
  subjects: Record<string, Measure>;
}

export const SCENARIOS: Record<string, Scenario> = {
  "pod-1000": { executor: "Pod", nodes: 1000, subjects: withPeers },
  "pod-5000": { executor: "Pod", nodes: 5000, subjects: withPeers },
  "pod-200-batches": { executor: "Pod", nodes: 200, batch: 10, subjects: withPeers },
  "job-200": { executor: "Job", nodes: 200, subjects: withBaselines },
  "job-20-serial": { executor: "Job", nodes: 20, batch: 1, subjects: withBaselines },
  "pod-500": { executor: "Pod", nodes: 500, subjects: alone },
  "pod-500-batches": { executor: "Pod", nodes: 500, batch: 10, subjects: alone },
  "pod-5000-batches": { executor: "Pod", nodes: 5000, batch: 10, subjects: alone },
  "job-1000": { executor: "Job", nodes: 1000, subjects: { product: measureBesideJob } },
  "beside-5000": { executor: "Pod", nodes: 5000, subjects: { product: measureBesideSmallRun } },
  "fat-5000": { executor: "Pod", nodes: 5000, subjects: { product: measureFatNodes } },
  idle: { executor: "Pod", nodes: 5000, subjects: { product: measureIdle } },
  "messages-5000": { executor: "Pod", nodes: 5000, nameLength: 60, subjects: { product: measureMessages } },
  "output-5000": { executor: "Pod", nodes: 5000, logs: true, subjects: { product: measureOutput } },
  "output-5000-failures": {
    executor: "Pod",
    nodes: 5000,
    logs: true,
    failures: 20,
    subjects: { product: measureOutput },
  },
  uptime: { executor: "Pod", nodes: 3, real: true, subjects: { product: measureUptime } },
  "setup-5000": { executor: "Pod", nodes: 5000, subjects: { product: measureJoins } },
  "setup-burst": { executor: "Pod", nodes: 1, subjects: { product: measureBurst } },
};
