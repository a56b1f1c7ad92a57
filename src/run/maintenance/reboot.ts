import { isReady } from "../../nodes/view.js";
import { timeoutEnd } from "../../time/instants.js";
import type { Rollout } from "../rollout/rollout.js";
import { failed, RUNNING } from "../status/results.js";
import { succeededWith, TASK_DEADLINE } from "../task/executor.js";
import type { Step } from "../task/follow.js";
import type { ClaimedNode } from "./release.js";

/** The reboot that was seen came before the task ran, so the task's own is still to come. */
export const REBOOTED_TOO_SOON = Symbol("rebooted too soon");

/** Judges a task that reboots its node. `task` is the step that it would take if it did not. */
export function followReboot(
  node: ClaimedNode,
  task: Step,
  timeoutSeconds: number,
  rollout: Rollout,
): Step | typeof REBOOTED_TOO_SOON {
  const { claim, notReadySince = Infinity, readySince = 0 } = node;
  const children = rollout.children.get(node.name) ?? [];
  const pod = children.findLast((child) => child.kind === "Pod");
  const end = pod?.end;
  const hasRebooted = node.bootId !== claim.bootId;
  // A pod that only seems to be starting may have run, and rebooted the node before the kubelet could say so.
  const cannotHaveRun = children.length === 0 || (pod && !end && !pod.ran && (pod.queued || pod.obstacle));
  if (hasRebooted && cannotHaveRun) return REBOOTED_TOO_SOON;
  if (children.length === 0 || (end && !end.succeeded && (!end.killed || end.rejected))) return task;

  if (isReady(node) && hasRebooted) {
    if (!pod?.ran) return task.result.state === "Succeeded" ? { result: RUNNING } : task;
    if (readySince > claim.since && (pod.startedAt ?? 0) >= readySince) return REBOOTED_TOO_SOON;
    return { result: succeededWith(end?.succeeded ? end : undefined) };
  }
  const wasEndedByUsOrOthers = task.result === TASK_DEADLINE || task.result.reason === "Deleted" || end?.deleted;
  if (isReady(node) && !end?.succeeded && task.result.state !== "Succeeded" && (!end || wasEndedByUsOrOthers))
    return task;

  const timeoutAt = timeoutEnd(
    Math.max(claim.since, Math.min(end?.at ?? Infinity, notReadySince, rollout.snapshot.now)),
    timeoutSeconds,
  );
  if (rollout.snapshot.now < timeoutAt) return { result: { state: "Running", reason: "Rebooting" }, wakeAt: timeoutAt };
  const what = isReady(node) ? "did not reboot" : "did not come back";
  const result = failed("RebootTimeout", `The node ${what} within awaitReboot.timeoutSeconds (${timeoutSeconds}).`);
  return { result: { ...result, exitCode: end?.exitCode } };
}
