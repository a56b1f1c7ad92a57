import { isHealthy, isReady } from "../../nodes/view.js";
import { earliest, timeoutEnd } from "../../time/instants.js";
import { failed, RUNNING } from "../status/results.js";
import type { PodView } from "../task/child-view.js";
import { POD_LAG, succeededWith } from "../task/executor.js";
import { ranPastOwnDeadline } from "../task/follow/follow.js";
import { factsOfRole, type NodeUpdate } from "../task/task.js";
import { REBOOTING, requestPatch, type StepFacts } from "./facts.js";

/** What tells the states of a reboot apart. */
interface Signs extends StepFacts {
  /** How the task would be judged if it did not reboot the node. */
  plain: NodeUpdate;
  pod?: PodView;
  hasChild: boolean;
  /** The boot ID differs from the one in the claim. */
  hasRebooted: boolean;
  /** It has rebooted, and is Ready with a network. */
  isBack: boolean;
  timeoutSeconds: number;
}

interface RebootState {
  applies(signs: Signs): boolean;
  outcome(signs: Signs): NodeUpdate;
}

/** A pod that merely shows as starting does not count: it may have rebooted the node before the kubelet could report. */
function cannotHaveRun({ pod }: Signs): boolean {
  return pod !== undefined && !pod.end && !pod.ran && (pod.queued || pod.obstacle !== undefined);
}

function failedByItself({ pod, plain }: Signs): boolean {
  if (plain.result.reason === "Misplaced" || plain.result.reason === "Rejected") return true;
  const { succeeded, killed, rejected, evicted } = pod?.end ?? {};
  return succeeded === false && Boolean(!killed || rejected || evicted);
}

/** False if the reboot was so quick that the node never showed as not Ready. Its `readyAt` then says nothing. */
function becameReadyAnew({ node: { readyAt = 0, claim } }: Signs): boolean {
  return claim.readyAt === undefined ? readyAt > claim.since : readyAt !== claim.readyAt;
}

/** Compares the node's own timestamps only as a last resort, since its clock may jump in a reboot. */
function startedAfterReboot(signs: Signs): boolean {
  const { node, pod } = signs;
  const { ranOnBoot = node.bootId } = node.claim;
  const cameFirst = ranOnBoot !== node.bootId || pod?.end?.lost;
  return !cameFirst && becameReadyAnew(signs) && (pod?.startedAt ?? 0) >= (node.readyAt ?? 0);
}

/** Pods and nodes arrive on separate watches. A pod that looks stuck may have run, and caused this very reboot. */
function podViewTrustedAt(signs: Signs): number {
  return becameReadyAnew(signs) ? (signs.node.readySince ?? Infinity) + POD_LAG : 0;
}

function hasSucceeded({ pod, plain }: Signs): boolean {
  return pod?.end?.succeeded === true || plain.result.state === "Succeeded";
}

function wasStoppedOnPurpose({ pod, plain }: Signs): boolean {
  return ranPastOwnDeadline(plain) || plain.result.reason === "Deleted" || pod?.end?.deleted === true;
}

const judgeAsPlainTask = ({ plain }: Signs): NodeUpdate => plain;

/** That reboot was not the task's. Store the new boot ID, and wait for the next one. */
function ignoreReboot(signs: Signs): NodeUpdate {
  const { node, now } = signs;
  return {
    result: RUNNING,
    ...requestPatch(
      node,
      { claim: { ...node.claim, bootId: node.bootId, readyAt: node.readyAt, since: now, rebootBy: undefined } },
      signs,
    ),
  };
}

function waitForReboot({ node, pod, hasRebooted, timeoutSeconds, now }: Signs): NodeUpdate {
  const since = Math.max(node.claim.since, earliest(pod?.end?.at, node.notReadySince, now));
  const timeoutAt = node.claim.rebootBy ?? timeoutEnd(since, timeoutSeconds);
  if (now < timeoutAt) return { result: REBOOTING, wakeAt: timeoutAt };
  const whileReady = hasRebooted ? "did not get over NetworkUnavailable" : "did not reboot";
  const what = isReady(node) ? whileReady : "did not come back";
  const result = failed("RebootTimeout", `The node ${what} within awaitReboot.timeoutSeconds (${timeoutSeconds}).`);
  return { result: { ...result, exitCode: pod?.end?.exitCode } };
}

/** The first state that applies decides. If none does, the node is rebooting, or about to. */
const STATES: Record<string, RebootState> = {
  rebootedBeforeTaskWasCreated: {
    applies: ({ hasRebooted, hasChild }) => hasRebooted && !hasChild,
    outcome: ignoreReboot,
  },
  taskNotCreated: { applies: ({ hasChild }) => !hasChild, outcome: judgeAsPlainTask },
  taskFailedByItself: { applies: failedByItself, outcome: judgeAsPlainTask },
  backWhileTaskCouldNotRun: {
    applies: (signs) => signs.isBack && cannotHaveRun(signs),
    outcome: (signs) =>
      signs.now >= podViewTrustedAt(signs)
        ? ignoreReboot(signs)
        : { ...signs.plain, wakeAt: earliest(signs.plain.wakeAt, podViewTrustedAt(signs)) },
  },
  backWithNoSignOfTask: {
    applies: ({ isBack, pod }) => isBack && !pod?.ran,
    outcome: ({ plain }) => (plain.result.state === "Succeeded" ? { result: RUNNING } : plain),
  },
  backBeforeTaskStarted: {
    applies: (signs) => signs.isBack && startedAfterReboot(signs),
    // A pod that looks as if it runs may yet turn out to have been lost in this reboot.
    outcome: (signs) =>
      signs.pod?.end || signs.now >= podViewTrustedAt(signs)
        ? ignoreReboot(signs)
        : { result: RUNNING, wakeAt: podViewTrustedAt(signs) },
  },
  backFromReboot: {
    applies: ({ isBack }) => isBack,
    outcome: ({ pod }) => ({ result: succeededWith(pod?.end?.succeeded ? pod.end : undefined) }),
  },
  taskRunning: {
    applies: (signs) => isReady(signs.node) && !hasSucceeded(signs) && !signs.pod?.end,
    outcome: judgeAsPlainTask,
  },
  taskStoppedOnPurpose: {
    applies: (signs) => isReady(signs.node) && !hasSucceeded(signs) && wasStoppedOnPurpose(signs),
    outcome: judgeAsPlainTask,
  },
};

/** Judges a task that reboots its node. `plain` is how the same task would be judged if it did not. */
export function followReboot(plain: NodeUpdate, timeoutSeconds: number, facts: StepFacts): NodeUpdate {
  const { node } = facts;
  const { children } = factsOfRole("task", facts);
  const pods = children.filter((child) => child.kind === "Pod");
  // A pod that the Job controller made in excess says nothing about the reboot.
  const pod = pods.findLast(({ started }) => started) ?? pods.at(-1);
  const hasRebooted = node.bootId !== node.claim.bootId;
  const isBack = hasRebooted && isHealthy(node);
  const signs: Signs = { ...facts, plain, pod, hasChild: children.length > 0, hasRebooted, isBack, timeoutSeconds };
  return (Object.values(STATES).find(({ applies }) => applies(signs))?.outcome ?? waitForReboot)(signs);
}
