import type { Maintenance } from "../../api/fields/maintenance.js";
import { classifyForDrain, type NodePod } from "../../nodes/drain-rules.js";
import { matchesSelector } from "../../nodes/labels.js";
import { SECOND } from "../../time/instants.js";
import { listNames } from "../status/messages.js";
import { failed, RUNNING } from "../status/results.js";
import type { Action, NodeUpdate } from "../task/task.js";
import { type DrainProgress, hasLostCordon, type StepFacts } from "./facts.js";

// The controller caches only its own pods, so a drain polls the API server for the others.
const POLL_INTERVAL = SECOND;

const claimsOf = (pods: NodePod[]): string[] => [...new Set(pods.flatMap(({ volumeClaims }) => volumeClaims))];

/** The volumes that are still mounted and belong to no pod that stays. */
function volumesToLeave(inUse: readonly string[], staying: NodePod[], { volumes }: DrainProgress): string[] {
  const ofClaims = claimsOf(staying).map((claim) => volumes.get(claim));
  const others = inUse.filter((volume) => !ofClaims.some((each) => each?.name === volume));
  // If we cannot name a volume of a pod that stays, assume that it is one of these.
  const unnamedClaims = ofClaims.filter((each) => each?.attachable && each.name === undefined).length;
  const unnamed = staying.reduce((sum, { inlineDisks }) => sum + inlineDisks, unnamedClaims);
  return others.length > unnamed ? others : [];
}

/** Succeeds once every pod that has to leave the node has stopped, and its volumes are unmounted. */
export function followDrain(options: NonNullable<Maintenance["drain"]>, facts: StepFacts): NodeUpdate {
  const { node, allNodes, task, runChildren, now } = facts;
  const { waitForPods } = facts.maintenance;
  if (hasLostCordon(node)) return { result: failed("DrainFailed", "Someone uncordoned the node during its drain.") };
  // A list from before this claim may be of another machine with the same name.
  const id = `${node.uid} ${node.claim.since}`;
  const drain = facts.drain?.id === id ? facts.drain : undefined;
  const round = (notBefore: number, evict: NodePod[] = [], volumeClaims: string[] = []): Action[] => [
    {
      type: "drain",
      node: node.name,
      id,
      notBefore,
      evict,
      gracePeriodSeconds: options.gracePeriodSeconds,
      volumeClaims,
    },
  ];
  if (!drain) return { result: RUNNING, actions: round(now) };

  const isOurs = ({ uid }: NodePod): boolean => runChildren.some((child) => child.uid === uid);
  const { pods = [], operatorPods, answers } = drain;
  const others = pods.filter((pod) => !isOurs(pod));
  const classes = classifyForDrain(others, {
    ...options,
    waitForPods,
    now,
    namespace: task.owner.namespace,
    operatorPods,
    nodes: allNodes,
  });
  if (classes.blockers.length > 0) {
    return { result: failed("DrainFailed", `Cannot evict ${listNames(classes.blockers)}.`) };
  }

  // A finished pod gets one eviction. We do not wait for it to go: someone's finalizer may keep it for ever.
  const toEvict = classes.evict.filter((pod) => !pod.deleting && !(pod.finished && answers.has(pod.uid)));
  const live = [...classes.evict.filter(({ finished }) => !finished), ...classes.await];
  const inUse = live.length === 0 ? (node.volumesInUse ?? []) : [];
  const staying = inUse.length > 0 ? [...classes.stay, ...pods.filter((pod) => isOurs(pod) && !pod.finished)] : [];
  const stayingClaims = claimsOf(staying);
  const volumes = volumesToLeave(inUse, staying, drain);
  const isEmpty = live.length === 0 && volumes.length === 0 && !drain.error;
  const timeoutAt = node.claim.since + options.timeoutSeconds * SECOND;
  if (isEmpty && (toEvict.length === 0 || now >= timeoutAt)) return { result: { state: "Succeeded" } };

  const describe = (pod: NodePod): string => {
    const ofOthers =
      waitForPods && matchesSelector(pod.labels ?? {}, waitForPods)
        ? "it matches waitForPods"
        : "the task of another ClusterJob";
    const awaited = pod.isOperator ? "the controller, until a replica is Ready elsewhere" : ofOthers;
    const why = classes.await.includes(pod) ? awaited : answers.get(pod.uid);
    return `${pod.namespace}/${pod.name}${why && !pod.deleting ? ` (${why})` : ""}`;
  };
  const names = [
    ...live.toSorted((a, b) => Number(a.deleting) - Number(b.deleting)).map(describe),
    ...volumes.map((volume) => `the volume ${volume}`),
  ];
  const remaining = drain.error ? `pods or volumes that cannot be read (${drain.error})` : listNames(names);
  if (drain.listedAt >= timeoutAt) {
    const field = `drain.timeoutSeconds (${options.timeoutSeconds})`;
    return { result: failed("DrainFailed", `Still there after ${field}: ${remaining}.`) };
  }
  const result = { state: "Running", message: remaining ? `Waiting for ${remaining}.` : undefined } as const;
  if (now >= timeoutAt) return { result, actions: round(now) };
  const hasNewWork =
    toEvict.some(({ uid }) => !answers.has(uid)) || stayingClaims.some((claim) => !drain.volumes.has(claim));
  const notBefore = hasNewWork && !drain.error ? now : drain.listedAt + POLL_INTERVAL;
  return { result, actions: round(notBefore, toEvict, stayingClaims), wakeAt: timeoutAt };
}
