import type { Obstacle } from "../../api/cluster-job-status.js";
import { RUN_LABEL } from "../../api/names.js";
import { kubernetesReason } from "../../api/reasons.js";
import { defineSource, Event, Job, keyOf, Namespace, Node, type ObjectRef, Pod, type Stored } from "../../kit/index.js";
import { type NodeView, viewNode } from "../../nodes/view.js";
import { cutMessage } from "../status/messages.js";
import { resemblesChildName } from "../task/child-identity.js";
import { type Child, viewJob, viewPod } from "../task/child-view.js";

export function runOf({ namespace, run }: Child): ObjectRef {
  return { namespace, name: run };
}

/** The run whose claim or mark is on the node. */
export function runMarkedOn(node: NodeView | undefined): ObjectRef | undefined {
  // `leftCordoned` names no run if a person has reworded it.
  const mark = [node?.claim, node?.pendingReboot, node?.leftCordoned, node?.guards?.own].find((each) => each?.run);
  return mark && { namespace: mark.namespace, name: mark.run };
}

const ofRuns = { labelSelector: RUN_LABEL, index: (child: Child) => keyOf(runOf(child)) };

export const jobSource = defineSource(Job, {
  ...ofRuns,
  project: (job: Stored<Job>): Child => viewJob(job, Date.now()),
});
export const podSource = defineSource(Pod, {
  ...ofRuns,
  project: (pod: Stored<Pod>, previous?: Child): Child => viewPod(pod, Date.now(), previous),
});
export const nodeSource = defineSource(Node, {
  project: (node: Stored<Node>, previous?: NodeView): NodeView => viewNode(node, { seenAt: Date.now(), previous }),
  index(node: NodeView) {
    const run = runMarkedOn(node);
    return run && keyOf(run);
  },
});

/** Kubernetes deletes a namespace's pods first, and its runs only when those are gone. A run must stop before that. */
export const deletedNamespaceSource = defineSource(Namespace, {
  fieldSelector: "status.phase=Terminating",
  project: ({ metadata }: Stored<Namespace>) => metadata.name,
});

export interface Warning {
  about: ObjectRef & { uid: string };
  cause: Obstacle;
  /** RFC 3339, so that it sorts. */
  time: string;
}

// Causes that show nowhere in a Job's or a pod's own status.
const EVENT_ONLY_CAUSES = new Set(["FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"]);

function viewWarning({ involvedObject, reason = "", message, lastTimestamp }: Stored<Event>): Warning | undefined {
  const { name = "", namespace, uid = "" } = involvedObject;
  if (!EVENT_ONLY_CAUSES.has(reason) || !resemblesChildName(name)) return undefined;
  const cause = { reason: kubernetesReason(reason), message: cutMessage(message) ?? "" };
  return { about: { name, namespace, uid }, cause, time: lastTimestamp ?? "" };
}

export const warningSource = defineSource(Event, {
  fieldSelector: "type=Warning",
  project: viewWarning,
  index: (warning: Warning) => warning.about.uid,
});
