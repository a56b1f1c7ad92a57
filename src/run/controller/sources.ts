import type { Obstacle } from "../../api/cluster-job-status.js";
import { RUN_LABEL } from "../../api/names.js";
import { kubernetesReason } from "../../api/reasons.js";
import { defineSource, Event, Job, keyOf, Node, type ObjectRef, Pod, type Stored } from "../../kit/index.js";
import type { Claim } from "../../nodes/claim.js";
import { type NodeView, viewNode } from "../../nodes/view.js";
import { cutMessage } from "../status/messages.js";
import { resemblesChildName } from "../task/child-identity.js";
import { type Child, viewJob, viewPod } from "../task/child-view.js";

export function runOf({ namespace, run }: Child): ObjectRef {
  return { namespace, name: run };
}

export function claimantOf({ namespace, run }: Claim): ObjectRef {
  return { namespace, name: run };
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
  project: viewNode,
  index: ({ claim }: NodeView) => claim && keyOf(claimantOf(claim)),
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
