import { text } from "node:stream/consumers";
import { ClusterJobRecord } from "../../src/api/cluster-job-record.js";
import { Informer } from "../../src/kit/cache/informer.js";
import { defineSource } from "../../src/kit/cache/source.js";
import { type Cluster, NAMESPACE } from "./cluster.js";

const RECORD_WRITES = /^apiserver_request_total\{.*resource="clusterjobrecords".*verb="(?:POST|PUT|PATCH)".* (\S+)$/gm;

/** Call it before the run, because a page can shrink later. The returned function gives what the record has cost. */
export async function watchRecords({ client, signal, nodes }: Cluster) {
  const sizes = defineSource(ClusterJobRecord, {
    namespace: NAMESPACE,
    project: (page) => ({ bytes: Buffer.byteLength(JSON.stringify(page)) }),
  });
  let largest = 0;
  const informer = new Informer(client, sizes);
  informer.onChange((next) => {
    largest = Math.max(largest, next?.bytes ?? 0);
  });
  await informer.start(signal);
  return async () => {
    // The controller's own metrics do not tell one kind from another.
    const metrics = await text(await client.stream({ path: "/metrics" }));
    const writes = [...metrics.matchAll(RECORD_WRITES)].reduce((sum, [, count]) => sum + Number(count), 0);
    return { recordWrites: writes, recordWritesPerNode: writes / nodes.length, largestPageKiB: largest / 1024 };
  };
}
