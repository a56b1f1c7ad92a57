import { text } from "node:stream/consumers";
import type { Cluster } from "./cluster.js";

/** Reads the API server's metrics. The returned function adds up the series of a metric that match all of `labels`. */
export async function readServerMetrics({ client }: Cluster) {
  const series = (await text(await client.stream({ path: "/metrics" }))).split("\n");
  return (metric: string, ...labels: RegExp[]) =>
    series
      .filter((line) => line.startsWith(`${metric}{`) && labels.every((label) => label.test(line)))
      .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}
