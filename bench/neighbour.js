import { RUN_LABEL } from "../src/api/names.js";
import { Job } from "../src/kit/core/builtins.js";
import { hasCompletionTime, secondsOf, underWay, watchEnds } from "./cluster.js";
import { measureProduct } from "./product.js";
import { POD_SPEC, RUN } from "./workload.js";

/** Times an unrelated Job that is submitted once a tenth of the nodes have run. */
export async function measureBesideJob(cluster, scenario, options) {
  const { client } = cluster;
  const endOf = await watchEnds(cluster, Job, hasCompletionTime, { labelSelector: `!${RUN_LABEL}` });
  async function timeJob() {
    await underWay(cluster);
    return secondsOf(async () => {
      await client.create(Job, { metadata: { ...RUN, name: "unrelated" }, spec: { template: { spec: POD_SPEC } } });
      await endOf("unrelated");
    });
  }
  const [figures, unrelatedJobSeconds] = await Promise.all([measureProduct(cluster, scenario, options), timeJob()]);
  return { ...figures, unrelatedJobSeconds };
}
