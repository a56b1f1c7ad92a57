// Admission may rewrite a pod: add containers, remove them, or send it to another node. This finds out what it did.

import type { Result } from "../../../api/cluster-job-status.js";
import { podSpecOf } from "../../../api/fields/template-parts.js";
import { allowsNode, type Placement } from "../../../nodes/selection.js";
import { listNames } from "../../status/messages.js";
import { failed } from "../../status/results.js";
import type { Role } from "../child-identity.js";
import { HOSTNAME_LABEL } from "../child-manifest.js";
import type { Child, PodView } from "../child-view.js";
import { readPodProgress } from "../pod-progress.js";
import type { TaskFacts, TaskSpec } from "../task.js";
import { commandTask } from "../task.js";

const judgedPods = new WeakMap<PodView, PodView>();

function containerNamesOf(task: TaskSpec): ReadonlySet<string> {
  const { initContainers = [], containers } = podSpecOf(task);
  return new Set([...initContainers, ...containers].map(({ name }) => name));
}

/** The children, with each pod of this attempt judged by the template's own containers only. */
export function ignoreAddedContainers(children: readonly Child[], task: TaskSpec): Child[] {
  const firstOnly = containerNamesOf(commandTask(task, "check", []));
  const namesByRole: Record<Role, ReadonlySet<string>> = {
    task: containerNamesOf(task),
    check: firstOnly,
    verify: firstOnly,
    probe: new Set(["probe"]),
    hook: new Set(["hook"]),
  };
  return children.map((child) => {
    if (child.kind !== "Pod" || !child.state || (child.attempt !== task.attempt && child.role !== "hook")) return child;
    const names = namesByRole[child.role];
    if (child.state.containers.every(({ name }) => names.has(name))) return child;
    const judged = judgedPods.get(child) ?? { ...child, ...readPodProgress(child.state, names) };
    judgedPods.set(child, judged);
    return judged;
  });
}

function describeOtherNodes({ nodeSelector = {}, terms }: Placement, { allNodes }: TaskFacts): string {
  const { [HOSTNAME_LABEL]: _ourSecondPin, ...theirs } = nodeSelector;
  const others = [...allNodes.values()].filter((other) => allowsNode({ nodeSelector: theirs, terms }, other));
  return others.length > 0 ? listNames(others.map(({ name }) => name).sort()) : "no node";
}

function judgeRewrite({ state, end, node: meantFor }: PodView, task: TaskSpec, facts: TaskFacts): Result | undefined {
  if (!state) return undefined;
  const { nodeName, unpinned, containers } = state;
  if (nodeName && nodeName !== meantFor) {
    return failed("Misplaced", `The pod was placed on ${nodeName}. Something in the cluster changed where it may run.`);
  }
  if (unpinned && facts.node && (!nodeName || end?.rejected) && !allowsNode(unpinned, facts.node)) {
    const others = describeOtherNodes(unpinned, facts);
    return failed("Misplaced", `Admission changed the pod's node affinity to select ${others}, and not this node.`);
  }
  const removed = podSpecOf(task).containers.find(({ name }) => !containers.some((each) => each.name === name));
  return removed && failed("Rejected", `Admission removed the container ${removed.name} from the pod.`);
}

/** The node's failure, if one of its pods is no longer this task on this node. */
export function failureByAdmission(task: TaskSpec, facts: TaskFacts): Result | undefined {
  for (const child of facts.children) {
    const failure = child.kind === "Pod" && judgeRewrite(child, task, facts);
    if (failure) return failure;
  }
  return undefined;
}
