// Copies the results of runs onto their nodes, and lifts the startup taint.

import type { Result } from "../api/cluster-job-status.js";
import { type Pin, shortId } from "../api/pinned-nodes.js";
import type { NodeView } from "../nodes/view.js";
import { MINUTE } from "../time/instants.js";
import { type NodeRecord, type RecordKeys, readRecord, type SetupRecord } from "./state/record.js";
import type { OpenRun } from "./state/run-view.js";
import { hasStartupTaint, revisionDueAfterBoot, type Target } from "./state/target.js";

/** One write, which takes effect only if the node is still as this view shows it. */
export interface NodeWrite {
  node: NodeView;
  record: NodeRecord;
  /** The key of a taint to remove. */
  lift?: string;
}

const BOOT_LOOP_PERIOD = 60 * MINUTE;
const MOST_BOOT_RUNS = 2;

function recentBootRuns({ last }: NodeRecord, now: number): number[] {
  return last?.bootRuns?.filter((time) => now < time + BOOT_LOOP_PERIOD) ?? [];
}

function isInBootLoop(record: NodeRecord, now: number): boolean {
  return recentBootRuns(record, now).length >= MOST_BOOT_RUNS;
}

/** Whether the node's record has yet to show this result. A soak can turn a success that it shows into a failure. */
export function isUnrecorded(result: Result | undefined, { last }: NodeRecord, run: OpenRun): boolean {
  if (result?.state !== "Succeeded" && result?.state !== "Failed") return false;
  if (last?.sequence !== run.sequence) return (last?.sequence ?? 0) < run.sequence;
  if (last.failure?.reason === "BootLoop") return false;
  return (last.failure === undefined) !== (result.state === "Succeeded" && run.details.matchesRevision);
}

export function recordOfResult(
  { node, result, pin, run }: { node: NodeView; result: Result; pin: Pin; run: OpenRun },
  before: NodeRecord,
  { retry, now }: { retry?: string; now: number },
): NodeRecord {
  const { purpose, matchesRevision } = run.details;
  const { lane, revision } = purpose;
  const succeeded = result.state === "Succeeded" && matchesRevision;
  const reason = result.state === "Succeeded" ? "TemplateChanged" : (result.reason ?? "TaskFailed");
  const bootRuns = [...recentBootRuns(before, now), ...(lane === "boot" ? [now] : [])];
  const last: SetupRecord = {
    node: pin.uid,
    run: run.name,
    sequence: run.sequence,
    revision,
    failure: succeeded ? undefined : { reason, inRollout: lane === "rollout" || undefined, retry },
    everSucceeded: succeeded || before.succeeded !== undefined || before.last?.everSucceeded,
    boot: (run.details.spec.maintenance ? undefined : pin.boot) ?? shortId(node.bootId),
    bootRuns: bootRuns.length > 0 ? bootRuns : undefined,
  };
  if (succeeded) return { succeeded: revision, last };
  // A task that began may have left the node half changed, so the old label is no longer true.
  if (!result.nothingRan || lane === "boot") return { last };
  // The label stays, and so does the boot that it belongs to. Otherwise a boot since then would be missed.
  return { succeeded: before.succeeded, last: { ...last, boot: before.last?.boot ?? last.boot } };
}

/** The record of a node that no run has news about, if it must change all the same. */
export function correctedRecord(
  node: NodeView,
  record: NodeRecord,
  target: Target,
  now: number,
): NodeRecord | undefined {
  const { last, isCopied } = record;
  if (isCopied) return {};
  const boot = shortId(node.bootId);
  const due = revisionDueAfterBoot(node, record, target);
  if (!last || !due || !isInBootLoop(record, now)) return undefined;
  return { last: { ...last, revision: due.id, boot, failure: { reason: "BootLoop", retry: target.retry } } };
}

/**
 * Whether the startup taint may go: every NodeSetup that names it and selects the node has succeeded there, and at least
 * one does select it. `own` is this NodeSetup's record as it is about to be.
 */
export function mayLiftTaint(node: NodeView, own: NodeRecord, target: Target, all: readonly Target[]): boolean {
  if (!hasStartupTaint(node, target)) return false;
  const isSetUp = (each: Target): boolean => {
    const record = each === target ? own : readRecord(node, each.keys);
    return record.succeeded !== undefined && !revisionDueAfterBoot(node, record, each);
  };
  const { startupTaint } = target.setup.spec;
  const concerned = all.filter((each) => each.setup.spec.startupTaint === startupTaint && each.current.selects(node));
  return concerned.length > 0 && concerned.every(isSetUp);
}

/** A JSON merge patch for the Node. */
export function patchOf({ node, record, lift }: NodeWrite, keys: RecordKeys): object {
  return {
    metadata: {
      resourceVersion: node.version,
      labels: { [keys.label]: record.succeeded ?? null },
      annotations: { [keys.annotation]: record.last ? JSON.stringify(record.last) : null },
    },
    spec: lift ? { taints: node.taints.filter(({ key }) => key !== lift) } : undefined,
  };
}
