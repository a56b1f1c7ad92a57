import { RUN_LABEL } from "../../src/api/names.js";
import { Job } from "../../src/kit/core/builtins.js";
import { hasCompletionTime, secondsOf, underWay, watchEnds } from "../harness/cluster.js";
import type { Measure } from "../harness/measure.js";
import { POD_SPEC, RUN } from "../harness/workload.js";
import { measureProduct } from "./product.js";

/** Times an unrelated Job that is submitted once a tenth of the nodes have run. */
export const measureBesideJob: Measure = async (cluster, workload, programs) => {
  const { client } = cluster;
  const endOf = await watchEnds(cluster, Job, hasCompletionTime, { labelSelector: `!${RUN_LABEL}` });
  async function timeJob() {
    await underWay(cluster, 0.1);
    return secondsOf(async () => {
      await client.create(Job, { metadata: { ...RUN, name: "unrelated" }, spec: { template: { spec: POD_SPEC } } });
      await endOf("unrelated");
    });
  }
  const [figures, unrelatedJobSeconds] = await Promise.all([measureProduct(cluster, workload, programs), timeJob()]);
  return { ...figures, unrelatedJobSeconds };
};
