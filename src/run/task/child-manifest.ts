import { ClusterJob } from "../../api/cluster-job.js";
import { jobSpecOf, type PodSpec, podSpecOf } from "../../api/fields/template-parts.js";
import { CHILD_ANNOTATIONS, ONCE_GATE, RESULT_FINALIZER, RUN_LABEL } from "../../api/names.js";
import { type ObjectMeta, ownerReferenceTo } from "../../kit/index.js";
import { DO_NOT_DISRUPT } from "../../nodes/guards.js";
import { tolerationsOf } from "../../nodes/taints.js";
import type { NodeView } from "../../nodes/view.js";
import { type ChildIdentity, childName, identityAnnotations, runLabelValue } from "./child-identity.js";
import type { TaskSpec } from "./task.js";

/** A child that is about to be created. */
export interface NewChild {
  task: TaskSpec;
  node: NodeView;
  try: number;
}

type Container = PodSpec["containers"][number];

export const HOSTNAME_LABEL = "kubernetes.io/hostname";

// Leaves time to fetch the logs, whatever TTL the template asks for.
const MIN_TTL_SECONDS = 30;

function identityOf({ task: { owner, attempt, role }, node, try: tryIndex }: NewChild): ChildIdentity {
  return { run: owner.name, runUid: owner.uid, node: node.name, attempt, role, try: tryIndex };
}

function marksOf(identity: ChildIdentity) {
  return { labels: { [RUN_LABEL]: runLabelValue(identity.run) }, annotations: identityAnnotations(identity) };
}

/** For an object that the run owns directly. The finalizer keeps it until its result is stored. */
export function ownedMetadata(identity: ChildIdentity, owner: TaskSpec["owner"], withFinalizer: boolean) {
  return {
    name: childName(identity),
    namespace: owner.namespace,
    ownerReferences: [ownerReferenceTo(ClusterJob, { metadata: owner })],
    ...marksOf(identity),
    finalizers: withFinalizer ? [RESULT_FINALIZER] : undefined,
  };
}

/** The template's labels and annotations plus ours, and our finalizer. */
export function markedMetadata(child: NewChild, template: ObjectMeta = {}): ObjectMeta {
  const ttl = jobSpecOf(child.task).ttlSecondsAfterFinished;
  const { labels, annotations } = marksOf(identityOf(child));
  return {
    labels: { ...template.labels, ...labels },
    annotations: {
      ...template.annotations,
      ...annotations,
      [CHILD_ANNOTATIONS.nodeUid]: child.node.uid,
      ...(ttl !== undefined && { [CHILD_ANNOTATIONS.ttlSeconds]: String(Math.max(ttl, MIN_TTL_SECONDS)) }),
    },
    finalizers: [RESULT_FINALIZER],
  };
}

/** For a node's Job, or its pod under the Pod executor. */
export function childMetadata(child: NewChild, template?: ObjectMeta): ObjectMeta & { name: string } {
  return { ...ownedMetadata(identityOf(child), child.task.owner, true), ...markedMetadata(child, template) };
}

/** Asks Karpenter to leave the node while this pod runs, unless the template says otherwise. */
export function undisrupted(template: ObjectMeta = {}): ObjectMeta {
  return { ...template, annotations: { [DO_NOT_DISRUPT]: "true", ...template.annotations } };
}

function withNodeName(container: Container, value: string): Container {
  const { env = [] } = container;
  // NODE_NAME goes first, so that the template's variables can refer to it.
  return env.some(({ name }) => name === "NODE_NAME")
    ? container
    : { ...container, env: [{ name: "NODE_NAME", value }, ...env] };
}

/** With `bound`, the pod gets its node by `nodeName`. Otherwise the scheduler places it. */
export function pinnedPodSpec({ task, node }: NewChild, bound = false): PodSpec {
  const hostname = bound ? undefined : node.labels[HOSTNAME_LABEL];
  const spec = podSpecOf(task);
  const onlyThisNode = { matchFields: [{ key: "metadata.name", operator: "In", values: [node.name] }] };
  return {
    ...spec,
    restartPolicy: spec.restartPolicy || "Never",
    initContainers: spec.initContainers?.map((container) => withNodeName(container, node.name)),
    containers: spec.containers.map((container) => withNodeName(container, node.name)),
    nodeName: bound ? node.name : undefined,
    // A second pin. If a policy replaces our affinity, the pod runs nowhere instead of on the wrong node.
    nodeSelector: hostname ? { ...spec.nodeSelector, [HOSTNAME_LABEL]: hostname } : spec.nodeSelector,
    tolerations: tolerationsOf(spec),
    // A template that was copied from one of our Jobs has our gate, which nothing would lift from a bare pod.
    schedulingGates: spec.schedulingGates?.filter(({ name }) => name !== ONCE_GATE),
    affinity: {
      ...spec.affinity,
      nodeAffinity: {
        ...spec.affinity?.nodeAffinity,
        // Terms are ORed, so ours must replace the template's. Those were checked when it was the node's turn.
        requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onlyThisNode] },
      },
    },
  };
}
