import { ClusterJob } from "../../api/cluster-job.js";
import { jobSpecOf, type PodSpec, podSpecOf } from "../../api/fields/template-parts.js";
import { CHILD_ANNOTATIONS, RESULT_FINALIZER, RUN_LABEL } from "../../api/names.js";
import type { ObjectMeta } from "../../kit/index.js";
import { ownerReferenceTo } from "../../kit/index.js";
import { tolerationsOf } from "../../nodes/taints.js";
import type { NodeView } from "../../nodes/view.js";
import { childName, runLabelValue } from "./child-identity.js";

/** A child that is about to be made. */
export interface Launch {
  run: ClusterJob;
  node: NodeView;
  attempt: number;
  try: number;
}

type Container = PodSpec["containers"][number];

// Time to fetch the logs, whatever the template asks for.
const MIN_TTL_SECONDS = 30;

/** The template's labels and annotations, with ours and the finalizer that keeps the result. */
export function markedMetadata({ run, node, ...launch }: Launch, template: ObjectMeta = {}): ObjectMeta {
  const ttl = jobSpecOf(run.spec).ttlSecondsAfterFinished;
  return {
    labels: { ...template.labels, [RUN_LABEL]: runLabelValue(run.metadata.name) },
    annotations: {
      ...template.annotations,
      [CHILD_ANNOTATIONS.run]: run.metadata.name,
      [CHILD_ANNOTATIONS.runUid]: run.metadata.uid,
      [CHILD_ANNOTATIONS.node]: node.name,
      [CHILD_ANNOTATIONS.nodeUid]: node.uid,
      [CHILD_ANNOTATIONS.attempt]: String(launch.attempt),
      [CHILD_ANNOTATIONS.try]: String(launch.try),
      ...(ttl !== undefined && { [CHILD_ANNOTATIONS.ttlSeconds]: String(Math.max(ttl, MIN_TTL_SECONDS)) }),
    },
    finalizers: [RESULT_FINALIZER],
  };
}

/** The metadata of the object that the run itself owns. */
export function childMetadata(launch: Launch, template?: ObjectMeta): ObjectMeta & { name: string } {
  const { name, namespace, uid } = launch.run.metadata;
  return {
    name: childName({ ...launch, run: name, runUid: uid, node: launch.node.name }),
    namespace,
    ownerReferences: [ownerReferenceTo(ClusterJob, launch.run)],
    ...markedMetadata(launch, template),
  };
}

function withNodeName(container: Container, value: string): Container {
  const { env = [] } = container;
  // It goes first, so that the template's variables can refer to it.
  return env.some(({ name }) => name === "NODE_NAME")
    ? container
    : { ...container, env: [{ name: "NODE_NAME", value }, ...env] };
}

export function pinnedPodSpec({ run, node }: Launch): PodSpec {
  const spec = podSpecOf(run.spec);
  const onlyThisNode = { matchFields: [{ key: "metadata.name", operator: "In", values: [node.name] }] };
  return {
    ...spec,
    restartPolicy: spec.restartPolicy || "Never",
    initContainers: spec.initContainers?.map((container) => withNodeName(container, node.name)),
    containers: spec.containers.map((container) => withNodeName(container, node.name)),
    tolerations: tolerationsOf(spec),
    affinity: {
      ...spec.affinity,
      nodeAffinity: {
        ...spec.affinity?.nodeAffinity,
        // Terms are alternatives, so one more would not pin. The template's own were checked at the node's turn.
        requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onlyThisNode] },
      },
    },
  };
}
