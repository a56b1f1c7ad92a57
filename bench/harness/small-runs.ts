import { ClusterJob } from "../../src/api/cluster-job.js";
import { RUN_LABEL } from "../../src/api/names.js";
import { Informer } from "../../src/kit/cache/informer.js";
import { defineSource } from "../../src/kit/cache/source.js";
import { Node, Pod } from "../../src/kit/core/builtins.js";
import { assertRanOnce, type Cluster, hasCompletionTime, NAMESPACE, secondsOf, watchEnds } from "./cluster.js";
import { medianOf } from "./measure.js";
import { executionsOf, runManifest } from "./workload.js";

const NODES_OF_A_RUN = 3;
const SMALL = { size: "small" };

export type SmallRun = Awaited<ReturnType<typeof prepareSmallRuns>>[number];

/** Runs with three nodes of their own. Every other one finds them by a label selector, and the rest by their names. */
export async function prepareSmallRuns(cluster: Cluster, count: number) {
  const { client } = cluster;
  const needed = count * NODES_OF_A_RUN;
  if (cluster.nodes.length < needed) throw new Error(`This scenario needs ${needed} nodes. Raise --scale.`);
  const endOf = await watchEnds(cluster, ClusterJob, hasCompletionTime, { labelSelector: `size=${SMALL.size}` });
  async function prepare(_: unknown, index: number) {
    const name = `small-${index + 1}`;
    const nodes = cluster.nodes.slice(index * NODES_OF_A_RUN, (index + 1) * NODES_OF_A_RUN);
    const bySelector = index % 2 === 1;
    const labels = { bench: name };
    if (bySelector) await Promise.all(nodes.map((name) => client.patch(Node, { name }, { metadata: { labels } })));
    const selection = bySelector ? { nodeLabelSelector: { matchLabels: labels } } : { nodeNames: nodes };
    const spec = { ...runManifest({ executor: "Pod" }).spec, ...selection };
    return {
      name,
      bySelector,
      submit: () => client.create(ClusterJob, { metadata: { name, namespace: NAMESPACE, labels: SMALL }, spec }),
      /** Rejects unless it ran once on each of its nodes. */
      async succeeded() {
        const { phase, nodeCounts } = await endOf(name);
        if (nodeCounts?.succeeded !== nodes.length)
          throw new Error(`${name} is ${phase}: ${JSON.stringify(nodeCounts)}`);
        assertRanOnce(executionsOf(cluster, name), nodes);
      },
    };
  }
  return Promise.all(Array.from({ length: count }, prepare));
}

/** `time` submits one of the runs, and takes the seconds until a watch has shown all its pods, and until its end. */
export async function watchSmallRuns({ client, signal }: Cluster, runs: SmallRun[]) {
  const labelSelector = `${RUN_LABEL} in (${runs.map(({ name }) => name).join(",")})`;
  const pods = new Informer(client, defineSource(Pod, { namespace: NAMESPACE, labelSelector }));
  await pods.start(signal);
  const podsExist = (run: string) =>
    new Promise<void>((resolve) => {
      let seen = 0;
      pods.onChange((next, previous) => {
        if (!previous && next?.metadata.labels?.[RUN_LABEL] === run && ++seen === NODES_OF_A_RUN) resolve();
      });
    });
  const times: { bySelector: boolean; toPods: number; toEnd: number }[] = [];
  return {
    async time({ name, bySelector, submit, succeeded }: SmallRun) {
      const [toPods, toEnd] = await Promise.all([secondsOf(() => podsExist(name)), secondsOf(succeeded), submit()]);
      times.push({ bySelector, toPods, toEnd });
    },
    figures() {
      const slowest = (bySelector: boolean) =>
        Math.max(...times.flatMap((time) => (time.bySelector === bySelector ? time.toPods : [])));
      return {
        slowestPodsByNames: slowest(false),
        slowestPodsBySelector: slowest(true),
        medianPods: medianOf(times.map(({ toPods }) => toPods)),
        slowestEnd: Math.max(...times.map(({ toEnd }) => toEnd)),
      };
    },
  };
}
