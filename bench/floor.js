import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { connect } from "../src/kit/client/kubeconfig.js";
import { Job, Pod } from "../src/kit/core/builtins.js";
import { jobExecutor } from "../src/run/task/job-executor.js";
import { podExecutor } from "../src/run/task/pod-executor.js";
import { assertRanOnce, hasCompletionTime, secondsOf, watchEnds } from "./cluster.js";
import { RUN, runManifest } from "./workload.js";

/** The product's own child, less what only an operator needs. */
function childFor(run, name) {
  const executor = run.spec.executor === "Pod" ? podExecutor : jobExecutor;
  const child = executor.manifest({ run, node: { name, uid: randomUUID(), taints: [] }, attempt: 0, try: 0 });
  delete child.metadata.finalizers;
  delete child.metadata.ownerReferences;
  if (child.kind === "Pod") child.spec.nodeName ??= name;
  else delete child.spec.template.metadata.finalizers;
  return child;
}

/** Creates the children with no operator, a batch at a time, and gives the seconds until they have ended. */
export async function runFloor({ kubeconfig, nodes, executor, batch }) {
  const cluster = { client: connect({ kubeconfig }), signal: new AbortController().signal };
  const run = { ...runManifest({ executor, batch }), metadata: { ...RUN, uid: randomUUID() } };
  const children = nodes.map((name) => childFor(run, name));
  const kind = executor === "Pod" ? Pod : Job;
  const endOf = await (kind === Pod
    ? watchEnds(cluster, Pod, () => true, { fieldSelector: "status.phase=Succeeded" })
    : watchEnds(cluster, Job, hasCompletionTime));
  const runChild = async (child) => endOf((await cluster.client.create(kind, child)).metadata.name);
  return secondsOf(async () => {
    while (children.length > 0) await Promise.all(children.splice(0, batch ?? nodes.length).map(runChild));
  });
}

/** Like a controller, the floor shares no event loop with the simulated nodes. main.js starts it in the worker. */
export async function measureFloor({ kubeconfig, nodes, simulated }, { executor, batch }) {
  const worker = new Worker(process.argv[1], { workerData: { kubeconfig, nodes, executor, batch } });
  const [seconds] = await once(worker, "message").finally(() => worker.terminate());
  assertRanOnce(simulated.executions, nodes);
  return { seconds };
}
