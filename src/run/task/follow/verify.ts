// After a node's task has succeeded, `verify` runs there in one pod after another until one exits 0.

import type { Result } from "../../../api/cluster-job-status.js";
import type { Verify } from "../../../api/fields/health.js";
import { isReady } from "../../../nodes/view.js";
import { earliest, SECOND, timeoutEnd } from "../../../time/instants.js";
import { failed, isFinal } from "../../status/results.js";
import type { Child, PodView } from "../child-view.js";
import { endLingeringPods, lastEnd, succeededWith } from "../executor.js";
import {
  type Action,
  commandTask,
  factsOfRole,
  type NodeUpdate,
  type StartRequest,
  type TaskFacts,
  type TaskSpec,
} from "../task.js";
import { deletedNodeResult, followTask, NOT_READY, requestChild, updateIfAborted } from "./follow.js";

const LONGEST_PAUSE = 10 * SECOND;

// Another try would meet the same end.
const HOPELESS: Result["reason"][] = ["Misplaced", "Rejected", "NodeDeleted"];

const podsOf = ({ children }: TaskFacts): PodView[] => children.filter((child) => child.kind === "Pod");

/** The first pod shows when the timeout began, and the last two how the tries end. The others can go. */
function removeOldTries(pods: readonly PodView[]): Action[] {
  return pods.slice(1, -2).flatMap((child): Action[] => {
    if (child.hasResultFinalizer) return [{ type: "removeFinalizer", child }];
    return child.deleteBy === undefined ? [{ type: "delete", child }] : [];
  });
}

/** A Job that an added container keeps open would run the task again if that container failed. */
function deleteOpenJobs(children: readonly Child[]): Action[] {
  const open = children.filter(({ kind, finished, deleteBy }) => kind === "Job" && !finished && deleteBy === undefined);
  return open.map((child) => ({ type: "delete", child }));
}

function timeoutResult({ timeoutSeconds }: Verify, pods: readonly PodView[], cause: string | undefined): Result {
  const end = lastEnd(pods, false);
  const said = end?.message ?? cause ?? (end ? "" : "It never ended.");
  const message = `verify did not pass within timeoutSeconds (${timeoutSeconds}). ${said}`;
  return { ...failed("VerifyFailed", message), exitCode: end?.exitCode };
}

/**
 * Judges a node whose task has succeeded. `facts.children` has those of every role. Until the first pod exists, the
 * timeout counts from `since`.
 */
export function followVerify(task: TaskSpec, since: number, facts: TaskFacts): NodeUpdate {
  const { verify, abort } = task;
  const { node, now } = facts;
  const ofTask = factsOfRole("task", facts);
  const success = succeededWith(lastEnd(podsOf(ofTask), true));
  if (!verify) return { result: success };

  // Bare pods under either executor: the Job controller would add a second to each try.
  const command: TaskSpec = { ...commandTask(task, "verify", verify.command), executor: "Pod" };
  const pods = podsOf(factsOfRole("verify", facts));
  const latest = pods.at(-1);
  const seen = latest && followTask(command, { ...facts, children: [latest] });
  if (seen?.result.state === "Succeeded") return { result: success, shownByChildren: seen.shownByChildren };
  if (seen && (seen.aborted || HOPELESS.includes(seen.result.reason)))
    return { result: seen.result, aborted: seen.aborted };
  if (!node || (latest && latest.nodeUid !== node.uid)) {
    return { result: deletedNodeResult("before it was verified", "NodeDeleted", task) };
  }
  const aborted = updateIfAborted(task, now);
  if (aborted) return aborted;

  const nextTry = latest ? latest.try + 1 : 0;
  const pause = Math.min(2 ** nextTry * SECOND, LONGEST_PAUSE);
  const nextTryAt = latest ? (latest.finished ? (latest.end?.at ?? 0) + pause : Infinity) : now;
  const isDue = now >= nextTryAt;
  const request: StartRequest = isDue && isReady(node) ? requestChild(command, node, nextTry, facts) : {};
  if (request.failure) return { result: request.failure };
  const obstacle = isReady(node) ? request.obstacle : NOT_READY;
  const cause = obstacle ?? (seen?.result.reason && !latest?.end ? seen.result : undefined);
  const causeText = cause && `${cause.reason}: ${cause.message}`;

  // However late the controller is, the command gets its first try.
  const timeoutAt = timeoutEnd(pods[0]?.createdAt ?? (obstacle ? since : now), verify.timeoutSeconds);
  if (now >= timeoutAt) return { result: timeoutResult(verify, pods, causeText) };

  const failure = lastEnd(pods, false);
  const failureText = failure && `verify exited with ${failure.exitCode ?? "no code"}. ${failure.message ?? ""}`;
  const givenUp = seen && isFinal(seen.result) && !latest.end && latest.deleteBy === undefined ? [latest] : [];
  return {
    result: { state: "Running", reason: "Verifying", message: causeText ?? failureText },
    queued: seen?.queued || request.actions !== undefined,
    actions: [
      ...(request.actions ?? []),
      ...givenUp.map((child): Action => ({ type: "delete", child })),
      ...endLingeringPods(pods),
      ...removeOldTries(pods),
      ...(latest ? deleteOpenJobs(ofTask.children) : []),
    ],
    wakeAt: earliest(timeoutAt, abort?.at, seen?.wakeAt, isDue ? request.wakeAt : nextTryAt),
  };
}

/** Judges a node without maintenance: first its task, then `verify`. */
export function followVerifiedTask(task: TaskSpec, facts: TaskFacts): NodeUpdate {
  const { children, node } = facts;
  const [first] = children;
  // A verify pod proves that the task succeeded, whatever has become of the task's own children.
  if (children.at(-1)?.role === "verify") return followVerify(task, 0, facts);
  const update = followTask(task, facts);
  if (!task.verify || update.result.state !== "Succeeded") return update;
  const sameNode = node?.uid === first?.nodeUid ? node : undefined;
  return followVerify(task, lastEnd(podsOf(facts), true)?.at ?? first?.createdAt ?? 0, { ...facts, node: sameNode });
}
