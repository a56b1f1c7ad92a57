import { execFile } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe } from "vitest";
import { Lease, Namespace, Pod } from "../../src/kit/core/builtins.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { buildOperatorImage } from "./images.js";
import { describeOnRealNodes } from "./real-nodes.js";
import { findTool } from "./tools.js";

const NAMESPACE = "clusterjob-system";
const IMAGE = { repository: "sandbox.local/clusterjob", tag: "test", pullPolicy: "Never" };
const HELM = await findTool("helm");

/** A suite that calls `useOperatorInCluster`, and so needs Helm as well as real nodes. */
export const describeInCluster = HELM ? describeOnRealNodes : describe.skip;

/**
 * Real nodes for the whole file, on which the operator runs as pods, installed from the chart with `values` into a
 * namespace that enforces the restricted Pod Security level. Tests start when the pods are Ready.
 */
export function useOperatorInCluster({ nodes = 2, values = {} } = {}) {
  const cluster = {
    namespace: NAMESPACE,
    /** Resolves when the new pods are Ready. */
    upgrade: (changes) => helm(cluster.sandbox, "upgrade", { ...values, ...changes }),
    /** The operator's pods that are Ready and not being deleted. */
    readyPods: async () => (await cluster.sandbox.client.list(Pod, { namespace: NAMESPACE })).filter(isReady),
    /** The name of the pod that holds the Lease, or undefined. */
    async leader() {
      const lease = await cluster.sandbox.client.find(Lease, { name: "clusterjob", namespace: NAMESPACE });
      return lease?.spec.holderIdentity?.split("_")[0] || undefined;
    },
  };
  beforeAll(async () => {
    cluster.sandbox = await startSandbox({ nodes, simulate: false });
    const { client, directory, real } = cluster.sandbox;
    const archive = join(directory, "operator.tar");
    await buildOperatorImage(archive, `${IMAGE.repository}:${IMAGE.tag}`);
    await real.loadImage(archive);
    const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
    await client.create(Namespace, { metadata: { name: NAMESPACE, labels } });
    await helm(cluster.sandbox, "install", values);
  });
  afterAll(() => cluster.sandbox?.stop());
  return cluster;
}

function isReady({ metadata, status }) {
  const ready = status.conditions?.find(({ type }) => type === "Ready");
  return ready?.status === "True" && !metadata.deletionTimestamp;
}

async function helm({ kubeconfig, directory }, command, values) {
  const file = join(directory, "values.json");
  await writeFile(file, JSON.stringify({ image: IMAGE, ...values }));
  const flags = [`--namespace=${NAMESPACE}`, "--wait", "--timeout=90s", `--values=${file}`];
  const env = { HOME: directory, KUBECONFIG: kubeconfig };
  await promisify(execFile)(HELM, [command, "clusterjob", "deploy/chart", ...flags], { env });
}
