import type { ClusterJob } from "../../src/api/cluster-job.js";
import type { OutputSettings } from "../../src/api/fields/output.js";
import { RUN_LABEL } from "../../src/api/names.js";
import type { InputOf } from "../../src/kit/index.js";
import { type Cluster, NAMESPACE } from "./cluster.js";

export const RUN = { name: "bench", namespace: NAMESPACE };

/** The task of every subject. On a simulated node it ends at once. */
export const POD_SPEC = { restartPolicy: "Never", containers: [{ name: "task", image: "busybox:1.36" }] };

export interface Workload {
  executor: "Job" | "Pod";
  /** The size of each batch. Without it, all nodes run at once. */
  batch?: number;
  nodeSelector?: Record<string, string>;
  keep?: OutputSettings["keep"];
  /** How many nodes fail. --scale does not change it. */
  failures?: number;
}

export const executionsOf = ({ simulated }: Cluster, run = RUN.name) =>
  simulated.executions.filter(({ labels }) => labels[RUN_LABEL] === run);

export function runManifest({ executor, batch, nodeSelector, keep }: Workload): InputOf<typeof ClusterJob> {
  return {
    metadata: RUN,
    spec: {
      executor,
      output: keep && { keep },
      strategy: batch ? { type: "batch", batch: { size: batch } } : { type: "all" },
      jobTemplate: { spec: { backoffLimit: 0, template: { spec: { ...POD_SPEC, nodeSelector } } } },
    },
  };
}
