import { setTimeout as sleep } from "node:timers/promises";
import { ClusterJob } from "../src/api/cluster-job.js";
import { operator } from "../src/controllers/operator.js";
import { Lease } from "../src/kit/builtins.js";
import { Informer } from "../src/kit/informer.js";
import { defineSource } from "../src/kit/source.js";
import { hasCompletionTime, secondsOf, watchEnds } from "./cluster.js";
import { measureProduct } from "./product.js";
import { RUN, runManifest } from "./workload.js";

/** Times a run on three nodes that is submitted in the midst of a large one, and the gaps between Lease renewals. */
export async function measureBesideSmallRun(cluster, scenario, options) {
  const { client, simulated, nodes, signal } = cluster;
  const renewals = [];
  const leases = new Informer(client, defineSource(Lease, { fieldSelector: `metadata.name=${operator.name}` }));
  leases.onChange((lease) => lease?.spec.holderIdentity && renewals.push(Date.parse(lease.spec.renewTime)));
  await leases.start(signal);

  const endOf = await watchEnds(cluster, ClusterJob, hasCompletionTime, { fieldSelector: "metadata.name=small" });
  async function timeSmallRun() {
    while (simulated.executions.length < nodes.length / 10) await sleep(100);
    const spec = { ...runManifest(scenario).spec, nodeNames: nodes.slice(0, 3) };
    return secondsOf(async () => {
      await client.create(ClusterJob, { metadata: { ...RUN, name: "small" }, spec });
      await endOf("small");
    });
  }
  const [figures, smallRunSeconds] = await Promise.all([
    measureProduct(cluster, scenario, { ...options, leaderElect: true }),
    timeSmallRun(),
  ]);
  const gaps = renewals.slice(1).map((time, index) => (time - renewals[index]) / 1000);
  return { ...figures, smallRunSeconds, longestRenewalGapSeconds: Math.max(...gaps) };
}
