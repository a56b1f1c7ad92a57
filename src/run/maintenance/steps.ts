// With maintenance, these are the states inside Running. The node's claim says which one it is in.
//
//   claim ─▶ Checking ─▶ cordon ─▶ Draining ─▶ RunningTask ─▶ Rebooting ─▶ result stored ─▶ uncordon and release

import type { Result } from "../../api/cluster-job-status.js";
import type { Maintenance } from "../../api/fields/maintenance.js";
import { type JobSpec, jobSpecOf, type PodSpec, podSpecOf } from "../../api/fields/template-parts.js";
import type { Claim, NodeChange } from "../../nodes/claim.js";
import type { NodeView } from "../../nodes/view.js";
import type { Rollout } from "../rollout/rollout.js";
import { abortOf } from "../rollout/stops.js";
import { failed, isFinal, RUNNING, WAITING } from "../status/results.js";
import { TASK_DEADLINE } from "../task/executor.js";
import { followTask, hold, nodeDeleted, type Step, startTask } from "../task/follow.js";
import { followDrain } from "./drain.js";
import { followReboot, REBOOTED_TOO_SOON } from "./reboot.js";
import { type ClaimedNode, couldNotStart } from "./release.js";

// The try that names the check's Job or pod.
const CHECK = -1;

/** The same rollout, as if the template were `jobSpec` and the node had only the children of the check or the task. */
function narrowed(name: string, jobSpec: JobSpec, isCheck: boolean, rollout: Rollout): Rollout {
  const spec = { ...rollout.spec, jobTemplate: { ...rollout.spec.jobTemplate, spec: jobSpec } };
  const children = rollout.children.get(name)?.filter((child) => (child.try === CHECK) === isCheck) ?? [];
  const snapshot = { ...rollout.snapshot, run: { ...rollout.snapshot.run, spec } };
  return { ...rollout, spec, snapshot, children: new Map(children.length > 0 ? [[name, children]] : []) };
}

function tryOnce({ spec }: Rollout, pod: Partial<PodSpec> = {}): JobSpec {
  const { template, activeDeadlineSeconds, ttlSecondsAfterFinished } = jobSpecOf(spec);
  const once = { ...template, spec: { ...podSpecOf(spec), restartPolicy: "Never", ...pod } };
  return { template: once, backoffLimit: 0, activeDeadlineSeconds, ttlSecondsAfterFinished };
}

function asCheck(name: string, command: string[], rollout: Rollout): Rollout {
  // The other containers would do their part of the task, on a node that may not need it.
  const containers = podSpecOf(rollout.spec)
    .containers.slice(0, 1)
    .map((first) => ({ ...first, command, args: undefined }));
  return narrowed(name, tryOnce(rollout, { containers, initContainers: undefined }), true, rollout);
}

function asTask(name: string, { awaitReboot }: Maintenance, rollout: Rollout): Rollout {
  // A second try would reboot the node again.
  return narrowed(
    name,
    awaitReboot ? tryOnce(rollout) : { backoffLimit: 0, ...jobSpecOf(rollout.spec) },
    false,
    rollout,
  );
}

function startOrFollow(node: ClaimedNode, tryIndex: number, rollout: Rollout): Step {
  return rollout.children.has(node.name)
    ? followTask(node.name, rollout)
    : startTask(node, tryIndex, node.claim.since, rollout);
}

/** The write that begins a step. Every step after the check needs the cordon. */
function changeFor(step: Claim["step"], node: NodeView, maintenance: Maintenance, rollout: Rollout): NodeChange {
  const { run, now } = rollout.snapshot;
  const { namespace = "", name, uid } = run.metadata;
  const cordons = step !== "Checking" && (maintenance.cordon || maintenance.drain !== undefined) && !node.unschedulable;
  const failedBefore = node.claim?.failedBefore ?? (node.unschedulable && node.leftCordoned?.includes(uid) === true);
  const ownsCordon = cordons || (node.claim?.ownsCordon ?? failedBefore);
  const bootId = step === "RunningTask" ? node.bootId : undefined;
  const claim = {
    namespace,
    run: name,
    runUid: uid,
    attempt: rollout.attempt,
    step,
    since: now,
    ownsCordon,
    failedBefore,
    bootId,
  };
  return { claim, unschedulable: cordons || undefined, leftCordoned: node.unschedulable ? undefined : null };
}

/** Asks for a write to the node, unless the API server has just refused one. */
function write(node: NodeView, change: NodeChange, { snapshot }: Rollout): Pick<Step, "actions" | "wakeAt"> {
  const { retryAt = 0 } = snapshot.nodeRefusals.get(node.name) ?? {};
  return snapshot.now < retryAt ? { wakeAt: retryAt } : { actions: [{ type: "patchNode", node, change }] };
}

function moveTo(step: Claim["step"], node: ClaimedNode, maintenance: Maintenance, rollout: Rollout): Step {
  const message = rollout.snapshot.nodeRefusals.get(node.name)?.message;
  return {
    result: { state: "Running", message },
    ...write(node, changeFor(step, node, maintenance, rollout), rollout),
  };
}

const afterCheck = ({ drain }: Maintenance): Claim["step"] => (drain ? "Draining" : "RunningTask");

/** How a node starts under maintenance, once it has passed the checks of its turn. */
export function claimNode(node: NodeView, maintenance: Maintenance, rollout: Rollout): Step {
  if (node.claim) {
    const message = `The node is being maintained by ${node.claim.namespace}/${node.claim.run}.`;
    return { result: { state: "Waiting", reason: "Claimed", message } };
  }
  const first = maintenance.check ? "Checking" : afterCheck(maintenance);
  const claiming = write(node, changeFor(first, node, maintenance, rollout), rollout);
  const refusal = rollout.snapshot.nodeRefusals.get(node.name);
  if (!refusal) return { ...claiming, result: WAITING };
  return hold(node.name, { reason: "CannotPatchNode", message: refusal.message }, rollout, claiming);
}

function check(node: ClaimedNode, maintenance: Maintenance, rollout: Rollout): Step {
  const checking = asCheck(node.name, maintenance.check?.command ?? [], rollout);
  const step = startOrFollow(node, CHECK, checking);
  const { state, reason, exitCode } = step.result;
  if (state === "Succeeded") return moveTo(afterCheck(maintenance), node, maintenance, rollout);
  // Exit 1 is no failure here, so it must not hold other nodes back.
  if (reason !== "TaskFailed" && step.result !== TASK_DEADLINE) return { ...step, failing: false };
  const wasKilled = checking.children.get(node.name)?.some((child) => child.kind === "Pod" && child.end?.killed);
  if (exitCode === 1 && !wasKilled) return { result: { state: "Succeeded", reason: "NotNeeded" } };
  return { result: { ...step.result, reason: "CheckFailed" } };
}

function drain(node: ClaimedNode, maintenance: Maintenance, rollout: Rollout): Step {
  const draining = maintenance.drain && followDrain(node, maintenance.drain, rollout);
  return draining ?? moveTo("RunningTask", node, maintenance, rollout);
}

function runTask(node: ClaimedNode, maintenance: Maintenance, rollout: Rollout): Step {
  const running = asTask(node.name, maintenance, rollout);
  const task = startOrFollow(node, 0, running);
  const anyRan = running.children
    .get(node.name)
    ?.some((child) => child.kind === "Pod" && (child.ran || child.startedAt));
  // The pods that show this are gone by the time the node is released.
  if (couldNotStart(task.result) && !anyRan && !node.claim.nothingRan) {
    return { result: RUNNING, ...write(node, { claim: { ...node.claim, nothingRan: true } }, rollout) };
  }
  if (!maintenance.awaitReboot) return task;
  const step = followReboot(node, task, maintenance.awaitReboot.timeoutSeconds, running);
  if (step !== REBOOTED_TOO_SOON) return step;
  return {
    result: RUNNING,
    ...write(node, { claim: { ...node.claim, bootId: node.bootId, since: rollout.snapshot.now } }, rollout),
  };
}

const FOLLOW = { Checking: check, Draining: drain, RunningTask: runTask };

function followUnclaimed(name: string, maintenance: Maintenance, rollout: Rollout): Result {
  const node = rollout.snapshot.nodes.get(name);
  const ranOn = rollout.children.get(name)?.[0]?.nodeUid;
  if (node && (ranOn ? ranOn === node.uid : node.createdAt < (rollout.startedAt ?? 0))) {
    return failed("Deleted", "Someone removed the run's claim from the node.");
  }
  const running = asTask(name, maintenance, rollout);
  const task = running.children.has(name) && !maintenance.awaitReboot ? followTask(name, running).result : undefined;
  return task && isFinal(task) ? task : nodeDeleted("during its maintenance", "NodeDeleted", rollout);
}

/** The step of a node that has started under maintenance. */
export function followMaintenance(name: string, maintenance: Maintenance, rollout: Rollout): Step {
  const node = rollout.claimed.get(name);
  if (node?.claim.attempt !== rollout.attempt) return { result: followUnclaimed(name, maintenance, rollout) };

  const step = FOLLOW[node.claim.step](node, maintenance, rollout);
  // The node is released on the word of the stored result.
  if (isFinal(step.result)) return { result: step.result };
  const abort = abortOf(rollout);
  if (abort && rollout.snapshot.now >= abort.at) return { result: { state: "Failed", ...abort.cause } };

  const { reason, message } = step.result;
  const wakeAt = Math.min(step.wakeAt ?? Infinity, abort?.at ?? Infinity);
  if (reason === "Rebooting") return { ...step, wakeAt };
  return {
    ...step,
    wakeAt,
    result: { state: "Running", reason: node.claim.step, message: reason ? `${reason}: ${message}` : message },
  };
}
