// One look at every node: what its record says, which run it is in, what to write to it, and what it needs.

import type { Result } from "../api/cluster-job-status.js";
import { type Pin, shortId } from "../api/pinned-nodes.js";
import type { NodeView } from "../nodes/view.js";
import { isFinal } from "../run/status/results.js";
import { type Need, needOf } from "./needs.js";
import { correctedRecord, isUnrecorded, mayLiftTaint, type NodeWrite, recordOfResult } from "./node-writes.js";
import { type NodeRecord, readRecord, recordKeysOf } from "./state/record.js";
import type { OpenRun } from "./state/run-view.js";
import type { SetupSnapshot } from "./state/snapshot.js";
import { retryTokenOf, type Target } from "./state/target.js";

/** A node as one run has it. */
interface Assignment {
  node: NodeView;
  run: OpenRun;
  pin: Pin;
  result?: Result;
}

export interface NodeStanding {
  node: NodeView;
  record: NodeRecord;
  /** The run that has the node. It gets no other until that one is done with it. */
  assignment?: Assignment;
  need?: Need;
  /** A write to its record is on its way, so nothing is started on it yet. */
  isBeingRecorded: boolean;
}

export interface Survey {
  /** The selected nodes. */
  standings: NodeStanding[];
  writes: NodeWrite[];
  /** The runs with a result that a node does not show yet. */
  unrecorded: Set<OpenRun>;
  highestSequence: number;
}

// A kubelet can edit its node's record. Runs are numbered on from there, so a huge number would overflow the status.
const MOST_SEQUENCE_FROM_NODES = 1_000_000_000;

/** A run that gave up on a node may still be stopping its task. Only an exit code shows that the task has ended. */
function keepsNode({ run, result }: Assignment): boolean {
  if (!isFinal(result)) return !run.end;
  return run.active && result?.state === "Failed" && result.exitCode === undefined;
}

function assignmentsByNode(runs: readonly OpenRun[], { nodes }: SetupSnapshot): Map<string, Assignment[]> {
  const assignments = new Map<string, Assignment[]>();
  for (const run of runs.toSorted((a, b) => a.sequence - b.sequence)) {
    const { pins, results } = run.details;
    for (const [name, pin] of pins) {
      const node = nodes.get(name);
      const result = results.get(name);
      // A node that we took out of a run is free only once the run shows that it will not start it.
      const mayStillRun = pin.uid === "" && result !== undefined && result.state !== "Skipped";
      if (!node || (pin.uid !== shortId(node.uid) && !mayStillRun)) continue;
      assignments.set(name, [
        ...(assignments.get(name) ?? []),
        { node, run, result, pin: { ...pin, uid: shortId(node.uid) } },
      ]);
    }
  }
  return assignments;
}

/** `target` is undefined once the NodeSetup is being deleted. Results are still recorded then. */
export function surveyNodes(
  runs: readonly OpenRun[],
  target: Target | undefined,
  all: Target[],
  snapshot: SetupSnapshot,
): Survey {
  const { now } = snapshot;
  // A NodeSetup that is being deleted may come back with the same annotation, and that is no retry.
  const retry = retryTokenOf(snapshot.setup);
  const keys = recordKeysOf(snapshot.ref);
  const assignments = assignmentsByNode(runs, snapshot);
  const ownSequence = Math.max(snapshot.setup?.status?.lastSequence ?? 0, ...snapshot.runs.map((run) => run.sequence));
  const survey: Survey = { standings: [], writes: [], unrecorded: new Set(), highestSequence: ownSequence };
  const mostSequence = Math.max(ownSequence, MOST_SEQUENCE_FROM_NODES);
  for (const node of snapshot.nodes.values()) {
    const stored = readRecord(node, keys);
    const record = (stored.last?.sequence ?? 0) > mostSequence ? { isCopied: true } : stored;
    survey.highestSequence = Math.max(survey.highestSequence, record.last?.sequence ?? 0);
    const own = assignments.get(node.name);
    const news = own?.filter(({ result, run }) => isUnrecorded(result, record, run)) ?? [];
    for (const { run } of news) survey.unrecorded.add(run);
    const [first] = news;
    const next = first?.result
      ? recordOfResult({ ...first, result: first.result }, record, { retry, now })
      : target && correctedRecord(node, record, target, now);
    const lift = target && mayLiftTaint(node, next ?? record, target, all) ? target.setup.spec.startupTaint : undefined;
    if (next || lift) survey.writes.push({ node, record: next ?? record, lift });
    if (!target?.current.selects(node)) continue;
    const need = needOf(node, next ?? record, target, snapshot);
    survey.standings.push({
      node,
      record,
      assignment: first ?? own?.find(keepsNode),
      need,
      isBeingRecorded: next !== undefined,
    });
  }
  return survey;
}
