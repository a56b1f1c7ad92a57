import { setTimeout as sleep } from "node:timers/promises";
import { RUN_LABEL } from "../src/api/names.js";
import { Job } from "../src/kit/builtins.js";
import { hasCompletionTime, secondsOf, watchEnds } from "./cluster.js";
import { measureProduct } from "./product.js";
import { POD_SPEC, RUN } from "./workload.js";

/** Times an unrelated Job that is submitted once a tenth of the nodes have run. */
export async function measureBesideJob(cluster, scenario, options) {
  const { client, simulated, nodes } = cluster;
  const endOf = await watchEnds(cluster, Job, hasCompletionTime, { labelSelector: `!${RUN_LABEL}` });
  async function timeJob() {
    while (simulated.executions.length < nodes.length / 10) await sleep(100);
    return secondsOf(async () => {
      await client.create(Job, { metadata: { ...RUN, name: "unrelated" }, spec: { template: { spec: POD_SPEC } } });
      await endOf("unrelated");
    });
  }
  const [figures, unrelatedJobSeconds] = await Promise.all([measureProduct(cluster, scenario, options), timeJob()]);
  return { ...figures, unrelatedJobSeconds };
}
