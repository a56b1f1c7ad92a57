import { ClusterJob } from "../../src/api/cluster-job.js";
import { RETRY_ANNOTATION, SETUP_LABEL } from "../../src/api/names.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { Event, Pod } from "../../src/kit/core/builtins.js";
import { recordKeysOf } from "../../src/setup/state/record.js";
import { handleOf } from "./cluster.js";

export const TAINT = "example.com/not-set-up";
export const tainted = (...keys) => ({
  taints: (keys.length > 0 ? keys : [TAINT]).map((key) => ({ key, effect: "NoSchedule" })),
});

/** A task whose command is its version, so that the nodes can tell which one they ran. */
export function taskOfVersion(version, pod = {}) {
  const containers = [{ name: "task", image: "busybox:1.36", command: [version] }];
  return { spec: { backoffLimit: 0, template: { spec: { containers, ...pod } } } };
}

/** A fleet for NodeSetups. A task whose version starts with "bad" fails, unless `onTask` gives another outcome. */
export async function setupFleet(cluster, nodes) {
  const { client } = cluster.sandbox;
  const fleet = await cluster.fleet(nodes);
  const { namespace } = fleet;
  const short = (name) => name.replace(`${namespace}-`, "");
  const tasks = [];
  let script;
  fleet.script(async (node, pod) => {
    const [version] = pod.spec.containers[0].command ?? [];
    if (!version) return new Promise(() => {});
    tasks.push({ node, version });
    return (await script?.(node, version)) ?? { exitCode: version.startsWith("bad") ? 1 : 0 };
  });

  function handle(name) {
    const ref = { name, namespace };
    const edit = (spec) => client.patch(NodeSetup, ref, { spec });
    const editTemplate = (spec) => edit({ clusterJobTemplate: { spec } });
    const runs = async () =>
      (await client.list(ClusterJob, { namespace, labelSelector: `${SETUP_LABEL}=${name}` })).sort((a, b) =>
        a.metadata.name.localeCompare(b.metadata.name, "en", { numeric: true }),
      );
    async function until(reached) {
      const deadline = Date.now() + 90_000;
      for (;;) {
        const { metadata, status } = await client.get(NodeSetup, ref);
        const { total, ...parts } = status?.nodeCounts ?? { total: 0 };
        if (Object.values(parts).reduce((sum, each) => sum + each, 0) !== total)
          throw new Error("Counts do not add up");
        if (status?.observedGeneration === metadata.generation && reached(status)) return status;
        if (Date.now() > deadline)
          throw new Error(
            `Never reached ${reached}:\n${JSON.stringify({ ...status, conditions: undefined, stableTemplate: undefined })}`,
          );
        await new Promise((resolve) => setTimeout(resolve, 100));
      }
    }
    return {
      ref,
      until,
      edit,
      editTemplate,
      runs,
      /** Waits until no run is active, and status shows this reason and these counts. */
      rests: (reason, counts = {}) =>
        until(
          ({ active, nodeCounts, ...status }) =>
            !active && status.reason === reason && Object.entries(counts).every(([key, n]) => nodeCounts[key] === n),
        ),
      setVersion: (version) => editTemplate({ jobTemplate: taskOfVersion(version) }),
      retry: () =>
        client.patch(NodeSetup, ref, { metadata: { annotations: { [RETRY_ANNOTATION]: `${Math.random()}` } } }),
      /** A handle of the first active run, which is the rollout if there is one. */
      activeRun: async () =>
        handleOf(client, { namespace, name: (await until(({ active }) => active)).active[0] }, short),
      labelOn: async (node) => (await fleet.node(node)).metadata.labels[recordKeysOf(ref).label],
      events: async () =>
        (await client.list(Event, { namespace })).filter(({ involvedObject }) => involvedObject.kind === "NodeSetup"),
      find: () => client.find(NodeSetup, ref),
      delete: () => client.delete(NodeSetup, ref),
    };
  }

  return {
    ...fleet,
    tasks,
    /** The versions that a node has begun, in order. */
    ranOn: (node) => tasks.filter((task) => task.node === node).map(({ version }) => version),
    onTask(next) {
      script = next;
    },
    taintsOn: async (node) =>
      ((await fleet.node(node)).spec.taints ?? [])
        .map(({ key }) => key)
        .filter((key) => !key.includes("kubernetes.io")),
    /** Adds nodes that are younger than every NodeSetup so far. Creation times are whole seconds. */
    async join(named) {
      await new Promise((resolve) => setTimeout(resolve, 1000 - (Date.now() % 1000)));
      await fleet.add(named);
    },
    /** A pod that tolerates no startup taint, unless `spec` says so. */
    workload: (node, spec = {}) =>
      client.create(Pod, {
        metadata: { generateName: "web-", namespace },
        spec: { nodeName: fleet.full(node), containers: [{ name: "web", image: "busybox:1.36" }], ...spec },
      }),
    async setUp(version, { name = "setup", template = {}, ...spec } = {}) {
      const settings = {
        executor: "Pod",
        strategy: { type: "all" },
        nodeLabelSelector: { matchLabels: { fleet: namespace } },
        jobTemplate: taskOfVersion(version),
        ...template,
      };
      await client.create(NodeSetup, {
        metadata: { name, namespace },
        spec: { clusterJobTemplate: { spec: settings }, ...spec },
      });
      return handle(name);
    },
  };
}
