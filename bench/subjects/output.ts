import { randomBytes } from "node:crypto";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { ClusterJobRecord } from "../../src/api/cluster-job-record.js";
import { DEFAULT_OUTPUT } from "../../src/api/fields/output.js";
import { readRecord } from "../../src/run/controller/records/pages.js";
import { NAMESPACE, watchEnds } from "../harness/cluster.js";
import type { Measure } from "../harness/measure.js";
import { watchText } from "../harness/watch-text.js";
import { RUN } from "../harness/workload.js";
import { measureProduct } from "./product.js";

/** As much as a node may store, in lines of random text, which compresses badly. */
function randomOutput(): string {
  const bytes = DEFAULT_OUTPUT.tailBytes;
  return randomBytes(bytes)
    .toString("base64")
    .slice(0, bytes)
    .replace(/(.{127})./g, "$1\n");
}

/** Every node prints something else. Fails unless each has an entry, each failure its output, and none the wrong one. */
export const measureOutput: Measure = async (cluster, workload, programs) => {
  const { client, nodes } = cluster;
  const successes = nodes.length - (workload.failures ?? 0);
  if (successes < 1) throw new Error(`This scenario needs more than ${workload.failures} nodes. Raise --scale.`);
  // Failures come after the last success is recorded, so that they find the budget used up.
  const hasAllSuccesses = ({ nodeCounts }: NonNullable<ClusterJob["status"]>) => nodeCounts?.succeeded === successes;
  const successesOf = workload.failures ? await watchEnds(cluster, ClusterJob, hasAllSuccesses) : undefined;
  const printed = new Map<string | undefined, string>();
  cluster.simulated.script(NAMESPACE, async ({ spec }) => {
    const log = randomOutput();
    printed.set(spec?.nodeName, log);
    if (printed.size <= successes) return { exitCode: 0, log };
    await successesOf?.(RUN.name);
    return { exitCode: 1, log };
  });
  // A page can shrink later, so its size is taken from every version.
  let largestPageBytes = 0;
  await watchText(cluster, ClusterJobRecord, undefined, (event) => {
    largestPageBytes = Math.max(largestPageBytes, Buffer.byteLength(event));
  });
  const figures = await measureProduct(cluster, { ...workload, keep: "All" }, programs);

  const { entries, outputs } = await readRecord(client, await client.get(ClusterJob, RUN));
  const kept = { successOutputs: 0, failureOutputs: 0, unreadOutputs: 0 };
  for (const node of nodes) {
    const entry = entries.get(node)?.[0];
    if (!entry) throw new Error(`The record has no entry for ${node}.`);
    const output = outputs.get(entry.logs?.[0]?.hash ?? "");
    const failed = entry.state !== "Succeeded";
    if (entry.missing && entry.missing !== "OverBudget") kept.unreadOutputs++;
    if (output === undefined && !failed) continue;
    if (output !== printed.get(node))
      throw new Error(`The record lacks what ${node} printed: ${JSON.stringify(entry)}`);
    kept[failed ? "failureOutputs" : "successOutputs"]++;
  }
  const outputKiB = [...outputs.values()].reduce((sum, output) => sum + Buffer.byteLength(output), 0) / 1024;
  return { ...figures, outputKiB, largestPageKiB: largestPageBytes / 1024, ...kept };
};
