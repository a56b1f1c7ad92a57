import { setTimeout as sleep } from "node:timers/promises";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { RUN_LABEL } from "../../src/api/names.js";
import { Informer } from "../../src/kit/cache/informer.js";
import { defineSource } from "../../src/kit/cache/source.js";
import { Lease, Pod } from "../../src/kit/core/builtins.js";
import { operator } from "../../src/operator.js";
import { hasCompletionTime, secondsOf, underWay, watchEnds } from "../harness/cluster.js";
import type { Measure } from "../harness/measure.js";
import { RUN, runManifest } from "../harness/workload.js";
import { measureProduct } from "./product.js";

/** Times a run on three nodes that is submitted in the midst of a large one, and the gaps between Lease renewals. */
export const measureBesideSmallRun: Measure = async (cluster, workload, programs) => {
  const { client, nodes, signal } = cluster;
  const renewals: number[] = [];
  const leases = new Informer(client, defineSource(Lease, { fieldSelector: `metadata.name=${operator.name}` }));
  leases.onChange((lease) => lease?.spec?.holderIdentity && renewals.push(Date.parse(lease.spec.renewTime ?? "")));
  await leases.start(signal);
  const pods = new Informer(client, defineSource(Pod, { labelSelector: `${RUN_LABEL}=small` }));
  await pods.start(signal);

  const endOf = await watchEnds(cluster, ClusterJob, hasCompletionTime, { fieldSelector: "metadata.name=small" });
  async function timeSmallRun() {
    await underWay(cluster);
    const spec = { ...runManifest(workload).spec, nodeNames: nodes.slice(0, 3) };
    const [smallRunCreatedSeconds, smallRunSeconds] = await Promise.all([
      secondsOf(async () => {
        await client.create(ClusterJob, { metadata: { ...RUN, name: "small" }, spec });
        while ([...pods.store.values()].length < spec.nodeNames.length) await sleep(50);
      }),
      // This includes a wait behind the large run's pods, as the simulated nodes share one queue.
      secondsOf(() => endOf("small")),
    ]);
    return { smallRunCreatedSeconds, smallRunSeconds };
  }
  const [figures, smallRun] = await Promise.all([
    measureProduct(cluster, workload, { ...programs, leaderElect: true }),
    timeSmallRun(),
  ]);
  const gaps = renewals.slice(1).map((time, index) => (time - (renewals[index] ?? NaN)) / 1000);
  return { ...figures, ...smallRun, longestRenewalGapSeconds: Math.max(...gaps) };
};
