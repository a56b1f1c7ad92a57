import { randomUUID } from "node:crypto";
import type { ClusterJob } from "../../api/cluster-job.js";
import { NodeSetup } from "../../api/node-setup.js";
import { type Client, isForbidden, Pod } from "../../kit/index.js";
import type { NodeView } from "../../nodes/view.js";
import { nextRun } from "../../setup/lanes.js";
import { nextRevisionState } from "../../setup/revision-state.js";
import { runManifest } from "../../setup/run-manifest.js";
import type { SetupSnapshot, Usage } from "../../setup/state/snapshot.js";
import { startupTaintsOf, type Target, targetOf } from "../../setup/state/target.js";
import { type NodeStanding, surveyNodes } from "../../setup/survey.js";
import { showsUse } from "../../setup/usage.js";
import { ignoreUnavailable } from "../lookup/errors.js";
import { listNodes } from "../lookup/nodes.js";
import { warn } from "../view/warnings.js";
import type { SetupFile } from "./plan-file.js";
import { previewRun } from "./preview.js";
import { explainForbiddenNodes } from "./print-plan.js";

export interface SetupPreview {
  /** The NodeSetup that the cluster has now. */
  live?: NodeSetup;
  /** The file's NodeSetup, with the revisions that its status would get. */
  target: Target;
  standings: NodeStanding[];
  /** Absent if no node needs one, or if the revision's rollout has stopped. */
  rollout?: ClusterJob;
}

async function findLive(client: Client, { metadata }: SetupFile): Promise<NodeSetup | undefined> {
  return client.find(NodeSetup, metadata).catch((error: unknown) => {
    if (!isForbidden(error)) throw error;
    warn("You may not read NodeSetups, so this plan assumes that the file creates one.");
    return undefined;
  });
}

/** The object as `kubectl apply` would leave it. */
function applied(file: SetupFile, live: NodeSetup | undefined, namespace: string): NodeSetup {
  const created = { uid: randomUUID(), resourceVersion: "", creationTimestamp: new Date().toISOString() };
  const annotations = { ...live?.metadata.annotations, ...file.metadata.annotations };
  return {
    metadata: { namespace, ...created, ...live?.metadata, name: file.metadata.name, annotations },
    spec: { ...file.spec, suspend: file.setsSuspend ? file.spec.suspend : (live?.spec.suspend ?? false) },
    status: live?.status,
  };
}

/** A node that has pods which do not tolerate the startup taint has been in use, and so is not new. */
async function inspect(client: Client, nodes: NodeView[], key: string, at: number): Promise<Map<string, Usage>> {
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const usage = new Map(nodes.map(({ uid }) => [uid, { inUse: false, at }]));
  if (nodes.length === 0) return usage;
  try {
    for await (const { items } of client.pages(Pod, {
      fieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
    })) {
      for (const pod of items) {
        const node = byName.get(pod.spec?.nodeName ?? "");
        if (node && showsUse(pod, node, key)) usage.set(node.uid, { inUse: true, at });
      }
    }
  } catch (error) {
    if (!isForbidden(error)) throw error;
    warn("You may not list pods in all namespaces. A node shown as new joins the rollout instead if it is in use.");
  }
  return usage;
}

/** What the controller would decide from the nodes' records, if the file were applied and no run were active. */
export async function previewSetup(client: Client, file: SetupFile): Promise<SetupPreview> {
  const nodes = await listNodes(client).catch(explainForbiddenNodes);
  const live = await findLive(client, file);
  const setup = applied(file, live, file.metadata.namespace ?? client.namespace);
  const all = (await client.list(NodeSetup).catch(ignoreUnavailable)) ?? [];
  const others = all.filter(({ metadata }) => metadata.uid !== setup.metadata.uid && !metadata.deletionTimestamp);
  const startupTaints = startupTaintsOf([setup, ...others]);
  const snapshot: SetupSnapshot = {
    ref: setup.metadata,
    withTaints: [],
    nodes: new Map(nodes.map((node) => [node.name, node])),
    runs: [],
    usage: new Map(),
    operatorTolerations: [],
    now: Date.now(),
  };
  const survey = (target: Target): NodeStanding[] =>
    surveyNodes([], target, [target], snapshot).standings.map((each) => ({ ...each, isBeingRecorded: false }));

  const before = targetOf(setup, startupTaints);
  if (setup.spec.startupTaint) {
    const seemNew = survey(before).flatMap(({ node, need }) => (need?.lane === "new" ? node : []));
    snapshot.usage = await inspect(client, seemNew, setup.spec.startupTaint, snapshot.now);
  }
  // This decides which revision new nodes get.
  const status = { ...setup.status, ...nextRevisionState(survey(before), {}, before) };
  const target = targetOf({ ...setup, status }, startupTaints);
  const standings = survey(target);

  // Like a run's plan, this one looks past the gates, and suspend is one of them.
  const resumed = structuredClone(target.setup);
  resumed.spec.suspend = resumed.spec.clusterJobTemplate.spec.suspend = false;
  const behind = standings.filter(({ need }) => need?.lane === "rollout");
  const isStopped = status.stopped !== undefined;
  const { order } = nextRun(behind, [], { target: { ...target, setup: resumed }, isStopped }, snapshot);
  if (!order) return { live, target, standings };
  const { metadata, spec } = runManifest(setup, order, { sequence: 0, startupTaints });
  // The run's own name is not known yet.
  const rollout = await previewRun(client, { metadata: { ...metadata, name: setup.metadata.name }, spec }, nodes);
  return { live, target, standings, rollout };
}
