import { Informer } from "../../src/kit/cache/informer.js";
import { defineSource } from "../../src/kit/cache/source.js";
import { Lease } from "../../src/kit/core/builtins.js";
import { operator } from "../../src/operator.js";
import { underWay } from "../harness/cluster.js";
import type { Measure } from "../harness/measure.js";
import { prepareSmallRuns, type SmallRun, watchSmallRuns } from "../harness/small-runs.js";
import { measureProduct } from "./product.js";

const SMALL_RUNS = 10;

/** Times small runs that are spread from a large run's first task to its last, and the gaps between Lease renewals. */
export const measureBesideLargeRun: Measure = async (cluster, workload, programs) => {
  const { client, signal } = cluster;
  const renewals: number[] = [];
  const leases = new Informer(client, defineSource(Lease, { fieldSelector: `metadata.name=${operator.name}` }));
  leases.onChange((lease) => lease?.spec?.holderIdentity && renewals.push(Date.parse(lease.spec.renewTime ?? "")));
  await leases.start(signal);

  const runs = await prepareSmallRuns(cluster, SMALL_RUNS);
  const timer = await watchSmallRuns(cluster, runs);
  async function timeInTurn(run: SmallRun, index: number) {
    await underWay(cluster, index / (SMALL_RUNS - 1));
    await timer.time(run);
  }
  const [figures] = await Promise.all([
    measureProduct(cluster, workload, { ...programs, leaderElect: true }),
    ...runs.map(timeInTurn),
  ]);
  const gaps = renewals.slice(1).map((time, index) => (time - (renewals[index] ?? NaN)) / 1000);
  return { ...figures, ...timer.figures(), longestRenewalGapSeconds: Math.max(...gaps) };
};
