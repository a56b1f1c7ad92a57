import { randomUUID } from "node:crypto";
import type { ClusterJob } from "../../api/cluster-job.js";
import { clusterJobSpec } from "../../api/cluster-job-spec.js";
import type { Client } from "../../kit/index.js";
import { faultInAffinity } from "../../nodes/selection.js";
import type { NodeView } from "../../nodes/view.js";
import { makePlan } from "../../run/rollout/plan.js";
import { countNodes, writeResults } from "../../run/status/results.js";
import type { RunManifest } from "../input/manifest.js";
import { listNodes } from "../lookup/nodes.js";

/**
 * Returns the run with the status that planning would give it, ignoring gates such as windows and approvals. The phase
 * is Failed if the plan cannot run. This only lists nodes, and rejects with a 403 if that is forbidden.
 */
export async function previewRun(client: Client, manifest: RunManifest, known?: NodeView[]): Promise<ClusterJob> {
  const nodes = known ?? (await listNodes(client));
  const metadata = {
    ...manifest.metadata,
    namespace: manifest.metadata.namespace ?? client.namespace,
    uid: randomUUID(),
    resourceVersion: "",
    creationTimestamp: new Date().toISOString(),
  };
  const run: ClusterJob = { ...manifest, metadata, spec: clusterJobSpec.parse(manifest.spec) };
  const fault = faultInAffinity(run.spec);
  if (fault) return { ...run, status: { phase: "Failed", reason: "InvalidSpec", message: fault } };
  const { groups, results, failure } = makePlan(run, nodes);
  const plan = { nodeGroups: groups, nodeCounts: countNodes(results), results: writeResults(results, Infinity) };
  return { ...run, status: { phase: failure ? "Failed" : "Preparing", ...failure, ...plan } };
}
