import { auditedRequests } from "../harness/audit.js";
import { type Cluster, secondsOf } from "../harness/cluster.js";
import { onSettledCluster, settle } from "../harness/cpu.js";
import type { Measure } from "../harness/measure.js";
import { readServerMetrics } from "../harness/server-metrics.js";
import { prepareSmallRuns } from "../harness/small-runs.js";
import { startController } from "./product.js";

const RUNS = 300;
// Older servers name the nodes by their folder in etcd.
const OF_NODES = /resource(_prefix)?="(nodes|\/minions)"/;

/** What the API server has seen so far. It counts the listed objects for all its clients together. */
async function nodeReads(cluster: Cluster) {
  const requests = await auditedRequests(cluster, "nodes");
  const lists = requests.filter(({ verb, query }) => verb === "list" && !query.get("continue"));
  const sum = await readServerMetrics(cluster);
  return {
    nodeLists: lists.length,
    nodeListsWithoutSelector: lists.filter(({ query }) => !query.get("labelSelector") && !query.get("fieldSelector"))
      .length,
    nodeGets: requests.filter(({ verb }) => verb === "get").length,
    // To answer a list by label, the API server itself looks at every node.
    scannedNodes:
      sum("apiserver_cache_list_fetched_objects_total", OF_NODES) +
      sum("apiserver_storage_list_fetched_objects_total", OF_NODES),
    listedNodes:
      sum("apiserver_cache_list_returned_objects_total", OF_NODES) +
      sum("apiserver_storage_list_returned_objects_total", OF_NODES),
  };
}

/** Submits many small runs at once, and counts the reads of nodes from then on. */
export const measureManyRuns: Measure = async (cluster, _workload, programs) => {
  const runs = await prepareSmallRuns(cluster, cluster.scaled(RUNS));
  const controller = await startController(cluster, programs);
  await settle();
  const before: Record<string, number> = await nodeReads(cluster);
  // The controller listed every node when it started. Counters that missed that would also miss the runs' lists.
  if (!before.nodeListsWithoutSelector || (before.listedNodes ?? 0) < cluster.nodes.length)
    throw new Error(`The API server did not count the controller's first list of nodes: ${JSON.stringify(before)}`);
  const times = await onSettledCluster(async () => ({
    seconds: await secondsOf(() => Promise.all(runs.map(({ submit, succeeded }) => submit().then(succeeded)))),
  }));
  const { peakMiB, cpuSeconds } = await controller.finish(runs.length);
  const reads = Object.entries(await nodeReads(cluster)).map(([name, count]) => [name, count - (before[name] ?? NaN)]);
  return { ...times, peakMiB, cpuSeconds, ...Object.fromEntries(reads) };
};
