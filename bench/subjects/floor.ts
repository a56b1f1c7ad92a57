// The floor is the time that the cluster alone needs to run a task on each node. No controller can beat it.

import { fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { clusterJobSpec } from "../../src/api/cluster-job-spec.js";
import { connect } from "../../src/kit/client/kubeconfig.js";
import { Job, Pod } from "../../src/kit/core/builtins.js";
import type { Kind } from "../../src/kit/core/kind.js";
import { viewNode } from "../../src/nodes/view.js";
import { jobExecutor } from "../../src/run/task/job-executor.js";
import { taskOf } from "../../src/run/task/task.js";
import { assertRanOnce, hasCompletionTime, NAMESPACE, secondsOf, watchEnds } from "../harness/cluster.js";
import { onSettledCluster } from "../harness/cpu.js";
import type { Measure } from "../harness/measure.js";
import { usageOf } from "../harness/process.js";
import { POD_SPEC, RUN, runManifest, type Workload } from "../harness/workload.js";

export const FLOOR_ARGUMENT = "floor";

interface FloorInput extends Workload {
  kubeconfig: string;
  nodes: string[];
}

const serverMetadata = () => ({ uid: randomUUID(), resourceVersion: "", creationTimestamp: new Date().toISOString() });

const minimalPods = (nodes: string[]): Pod[] =>
  nodes.map((nodeName) => ({ metadata: { name: nodeName, namespace: NAMESPACE }, spec: { ...POD_SPEC, nodeName } }));

/** The Jobs that the controller would create, without their finalizers and owner. */
function plainJobs(nodes: string[]): Job[] {
  const spec = clusterJobSpec.parse(runManifest({ executor: "Job" }).spec);
  const task = { ...taskOf({ metadata: { ...RUN, ...serverMetadata() }, spec }), attempt: 0 };
  return nodes.map((name) => {
    const job = jobExecutor.manifest({ task, node: viewNode({ metadata: { name, ...serverMetadata() } }), try: 0 });
    if (job.kind !== "Job") throw new Error(`The Job executor made a ${job.kind}.`);
    delete job.metadata?.finalizers;
    delete job.metadata?.ownerReferences;
    delete job.spec?.template.metadata?.finalizers;
    return job;
  });
}

/** The floor's process. When told to, it creates the children a batch at a time, and sends the seconds until their end. */
export async function runFloor(): Promise<void> {
  process.on("disconnect", () => process.exit());
  const { kubeconfig, nodes, executor, batch }: FloorInput = (await once(process, "message"))[0];
  const cluster = { client: connect({ kubeconfig }), signal: new AbortController().signal };
  const children = executor === "Pod" ? minimalPods(nodes) : plainJobs(nodes);
  const kind: Kind = executor === "Pod" ? Pod : Job;
  const endOf = await (kind === Pod
    ? watchEnds(cluster, Pod, () => true, { fieldSelector: "status.phase=Succeeded" })
    : watchEnds(cluster, Job, hasCompletionTime));
  const runChild = async (child: Job | Pod) => endOf((await cluster.client.create(kind, child)).metadata.name);
  process.send?.("ready");
  await once(process, "message");
  const seconds = await secondsOf(async () => {
    while (children.length > 0) await Promise.all(children.splice(0, batch ?? nodes.length).map(runChild));
  });
  process.send?.(seconds);
}

/** Like a controller, the floor has a process of its own. */
export const measureFloor: Measure = async ({ kubeconfig, nodes, simulated, signal, fail }, { executor, batch }) => {
  // The benchmark is bundled into one file, so this URL is that of main.ts too.
  const floor = fork(fileURLToPath(import.meta.url), [FLOOR_ARGUMENT], { signal });
  floor.on("error", fail).on("exit", (code) => fail(new Error(`The floor exited with ${code}.`)));
  const ask = async (message: FloorInput | "go") => {
    floor.send(message);
    return (await once(floor, "message"))[0];
  };
  await ask({ kubeconfig, nodes, executor, batch });
  const figures = await onSettledCluster(async () => ({ seconds: Number(await ask("go")) }));
  assertRanOnce(simulated.executions, nodes);
  return { ...figures, ...usageOf(floor) };
};
