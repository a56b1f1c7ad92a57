import type { ClusterJob } from "../../api/cluster-job.js";
import type { HookCall } from "../../api/fields/hooks.js";
import type { SidePod } from "../../api/fields/side-pod.js";
import { earliest, SECOND, timeoutEnd } from "../../time/instants.js";
import { subjectOf } from "../status/hooks.js";
import { cutMessage } from "../status/messages.js";
import type { PodView } from "../task/child-view.js";
import { endLingeringPods, POD_LAG } from "../task/executor.js";
import { describeFailure, describeObstacle, requestSidePod, type SideFacts } from "../task/side-pod.js";
import { type Action, type NodeUpdate, taskOf } from "../task/task.js";

type HookFacts = SideFacts & { run: ClusterJob };

interface CallUpdate extends Pick<NodeUpdate, "actions" | "wakeAt"> {
  call: HookCall;
}

const TRIES = 3;
const PAUSE = 5 * SECOND;

/** The kubelet expands $(NAME) in a value and turns $$ into $. A NUL would keep the container from starting. */
const literal = (text: string): string => text.split("$").join("$$").replaceAll("\0", "\uFFFD");

function withEvent(pod: SidePod, { event, reason = "", message = "" }: HookCall, { metadata }: ClusterJob): SidePod {
  const { name, namespace = "" } = metadata;
  const verb = { Completed: "completed", Failed: "failed", AwaitingApproval: "awaits approval" }[event];
  const fields = { name, namespace, event, reason, message };
  const json = JSON.stringify({ ...fields, text: `ClusterJob ${namespace}/${name} ${verb}. ${message}` });
  const ours = Object.entries({ ...fields, json }).map(([key, value]) => ({
    name: `CLUSTERJOB_${key.toUpperCase()}`,
    value: literal(value),
  }));
  // Ours go first, so that the hook's own variables can refer to them.
  return { ...pod, env: [...ours, ...(pod.env ?? [])] };
}

function ended(call: HookCall, failure?: string): CallUpdate {
  return {
    call: { ...call, state: failure ? "Failed" : "Succeeded", reason: undefined, message: cutMessage(failure) },
  };
}

function followCall(call: HookCall, facts: HookFacts): CallUpdate {
  const { run, sidePods, createRefusals, now } = facts;
  const { startTimeoutSeconds, hooks } = run.spec;
  const subject = subjectOf(call);
  const pods = sidePods.filter(({ node }) => node === subject).sort((a, b) => a.try - b.try);
  if (pods.some(({ end }) => end?.succeeded)) return ended(call);

  const last = pods.at(-1);
  const notStarted = (cause = "") => `It did not start within startTimeoutSeconds (${startTimeoutSeconds}). ${cause}`;
  // A deleted pod on a node that is down never reports its end.
  const endedAt = last && (last.end?.at ?? (last.deleteBy ?? Infinity) + POD_LAG);
  if (last && !last.end && now < (endedAt ?? 0)) {
    const giveUpAt = last.started ? Infinity : timeoutEnd(last.createdAt, startTimeoutSeconds);
    return now < giveUpAt
      ? { call, wakeAt: earliest(giveUpAt, endedAt) }
      : ended(call, notStarted(describeObstacle(last, facts)));
  }
  const tries = last ? last.try + 1 : 0;
  if (last && tries >= TRIES) return ended(call, `It was tried ${TRIES} times. ${describeFailure(last)}`);
  const dueAt = (endedAt ?? call.since) + tries * PAUSE;
  if (last && now < dueAt) return { call, wakeAt: dueAt };

  const hook = hooks?.find(({ name }) => name === call.name);
  if (!hook) return ended(call, "It was removed from the run.");
  const refusal = createRefusals.get(subject);
  if (refusal?.permanent) return ended(call, refusal.message);
  if (refusal && now >= timeoutEnd(dueAt, startTimeoutSeconds)) return ended(call, notStarted(refusal.message));
  const pod = {
    owner: taskOf(run).owner,
    attempt: call.attempt,
    subject,
    try: tries,
    pod: withEvent(hook.pod, call, run),
  };
  return { call, ...requestSidePod({ ...pod, role: "hook" }, facts) };
}

/** A pod is the only proof of its call until the call's end is stored. After that it stays for its log. */
function tidyUp(child: PodView, isPending: boolean): Action[] {
  const actions = endLingeringPods([child]);
  if (isPending) return actions;
  if (child.hasResultFinalizer) actions.push({ type: "removeFinalizer", child });
  if (!child.end && child.deleteBy === undefined) actions.push({ type: "delete", child });
  return actions;
}

/** Moves the stored calls on. A run that is being deleted starts no hook. */
export function followHooks(facts: HookFacts): { calls: HookCall[]; actions: Action[]; wakeAt: number } {
  const { metadata, status } = facts.run;
  const isPending = ({ state }: HookCall): boolean => state === "Pending" && !metadata.deletionTimestamp;
  const updates = (status?.hooks ?? []).map(
    (call): CallUpdate => (isPending(call) ? followCall(call, facts) : { call }),
  );
  const pending = new Set(status?.hooks?.filter(isPending).map(subjectOf));
  const pods = facts.sidePods.filter(({ role }) => role === "hook");
  // A later try is proof enough. Holding on to a deleted pod would keep a drain of its node waiting.
  const isReplaced = (pod: PodView): boolean =>
    !pod.end?.succeeded && pods.some((other) => other.node === pod.node && other.try > pod.try);
  const chores = pods.flatMap((pod) => tidyUp(pod, pending.has(pod.node) && !isReplaced(pod)));
  return {
    calls: updates.map(({ call }) => call),
    actions: [...updates.flatMap(({ actions = [] }) => actions), ...chores],
    wakeAt: earliest(...updates.map(({ wakeAt }) => wakeAt)),
  };
}
