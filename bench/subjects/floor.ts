// The floor is the time that the cluster alone needs for the same Jobs or pods. No controller can beat it.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { ClusterJob } from "../../src/api/cluster-job.js";
import { clusterJobSpec } from "../../src/api/cluster-job-spec.js";
import { connect } from "../../src/kit/client/kubeconfig.js";
import { Job, Pod } from "../../src/kit/core/builtins.js";
import type { Kind } from "../../src/kit/core/kind.js";
import { viewNode } from "../../src/nodes/view.js";
import { jobExecutor } from "../../src/run/task/job-executor.js";
import { podExecutor } from "../../src/run/task/pod-executor.js";
import { taskOf } from "../../src/run/task/task.js";
import { assertRanOnce, hasCompletionTime, secondsOf, watchEnds } from "../harness/cluster.js";
import type { Measure } from "../harness/measure.js";
import { RUN, runManifest, type Workload } from "../harness/workload.js";

interface FloorInput extends Workload {
  kubeconfig: string;
  nodes: string[];
}

const serverMetadata = () => ({ uid: randomUUID(), resourceVersion: "", creationTimestamp: new Date().toISOString() });

/** The Job or pod that the controller would create, without its finalizers and owner. */
function childFor(run: ClusterJob, name: string): Job | Pod {
  const executor = run.spec.executor === "Pod" ? podExecutor : jobExecutor;
  const node = viewNode({ metadata: { name, ...serverMetadata() } });
  const child = executor.manifest({ task: { ...taskOf(run), attempt: 0 }, node, try: 0 });
  delete child.metadata?.finalizers;
  delete child.metadata?.ownerReferences;
  if (child.kind === "Job") delete child.spec?.template.metadata?.finalizers;
  else if (child.spec) child.spec.nodeName ??= name;
  return child;
}

/** Creates the children with no operator, a batch at a time, and gives the seconds until they have ended. */
export async function runFloor({ kubeconfig, nodes, executor, batch }: FloorInput): Promise<number> {
  const cluster = { client: connect({ kubeconfig }), signal: new AbortController().signal };
  const spec = clusterJobSpec.parse(runManifest({ executor, batch }).spec);
  const run = { metadata: { ...RUN, ...serverMetadata() }, spec };
  const children = nodes.map((name) => childFor(run, name));
  const kind: Kind = executor === "Pod" ? Pod : Job;
  const endOf = await (kind === Pod
    ? watchEnds(cluster, Pod, () => true, { fieldSelector: "status.phase=Succeeded" })
    : watchEnds(cluster, Job, hasCompletionTime));
  const runChild = async (child: Job | Pod) => endOf((await cluster.client.create(kind, child)).metadata.name);
  return secondsOf(async () => {
    while (children.length > 0) await Promise.all(children.splice(0, batch ?? nodes.length).map(runChild));
  });
}

/** Runs in a worker, so that like a controller it shares no event loop with the simulated nodes. main.ts calls `runFloor` there. */
export const measureFloor: Measure = async ({ kubeconfig, nodes, simulated }, { executor, batch }) => {
  const workerData: FloorInput = { kubeconfig, nodes, executor, batch };
  // The benchmark is bundled into one file, so this URL is that of main.ts too.
  const worker = new Worker(new URL(import.meta.url), { workerData });
  const [seconds] = await once(worker, "message").finally(() => worker.terminate());
  assertRanOnce(simulated.executions, nodes);
  return { seconds };
};
