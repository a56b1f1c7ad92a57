import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, inject } from "vitest";
import { Lease, Namespace, Pod } from "../../src/kit/core/builtins.js";
import { realNodesUnavailable, startSandbox } from "../../src/sandbox/sandbox.js";
import { describeUnless } from "./describe-unless.js";
import { BUILD_TIMEOUT, buildahUnavailable, withImageOf } from "./dockerfile.js";
import { findTool } from "./tools.js";

const NAMESPACE = "clusterjob-system";
const IMAGE = { repository: "sandbox.local/clusterjob", tag: "test", pullPolicy: "Never" };
const HELM = await findTool("helm");

/** A suite that calls `useOperatorInCluster`, and so needs Helm and buildah as well as real nodes. */
export function describeInCluster(name, body) {
  if (HELM) describeUnless(realNodesUnavailable() ?? buildahUnavailable(), name, body);
  else describe.skip(name, body);
}

/**
 * Real nodes for the whole file, on which the operator runs as pods, installed from the chart with `values` into a
 * namespace that enforces the restricted Pod Security level. Their image is built from the Dockerfile, and kept for the
 * rest of the test run. Tests start when the pods are Ready.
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
  const archive = join(inject("scratchFolder"), "operator.tar");
  beforeAll(async () => {
    if (!existsSync(archive))
      await withImageOf(".", (image) => image.save(archive, `${IMAGE.repository}:${IMAGE.tag}`));
  }, BUILD_TIMEOUT);
  beforeAll(async () => {
    cluster.sandbox = await startSandbox({ nodes, simulate: false });
    const { client, real } = cluster.sandbox;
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
