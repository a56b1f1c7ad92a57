import type { ClusterJobSpec } from "../../../api/cluster-job-spec.js";
import type { Cause } from "../../../api/cluster-job-status.js";
import { STARTED_ANNOTATION } from "../../../api/names.js";
import type { WaitReason } from "../../../api/reasons.js";
import { earliest, formatTime } from "../../../time/instants.js";
import { windowAt } from "../../../time/windows.js";
import { listNames } from "../../status/messages.js";
import {
  awaitingHealth,
  currentGroup,
  currentGroupHasBegun,
  hasNodeIn,
  nodesOf,
  type Rollout,
} from "../state/rollout.js";
import type { Snapshot } from "../state/snapshot.js";
import { waitingForHealth } from "./health.js";
import { soakEnd } from "./soak.js";

interface GateState {
  /** Why the gate is closed. Undefined while it is open. */
  cause: Cause<WaitReason> | undefined;
  /** When the gate opens or closes because time has passed. Infinity if only a change in the cluster moves it. */
  wakeAt: number;
}

/** While a gate is closed, no plan is made and no node starts. Running nodes finish. */
type Gate = (rollout: Rollout) => GateState;

/** A gate that depends only on the run and the time. An idle run behind a closed one leaves its lock to other runs. */
type PauseGate = (snapshot: Pick<Snapshot, "run" | "now">) => GateState;

const open = (wakeAt = Infinity): GateState => ({ cause: undefined, wakeAt });
const closed = (reason: WaitReason, message: string, wakeAt: number): GateState => ({
  cause: { reason, message },
  wakeAt,
});

export function needsApproval({ strategy }: ClusterJobSpec, groupIndex: number): boolean {
  if (strategy.approval === "AfterCanary") return strategy.canaryNodes > 0 && groupIndex === 1;
  return strategy.approval === "EveryGroup";
}

export function waitingForTasksToStop(nodes: readonly string[]): Cause<WaitReason> {
  return { reason: "WaitingForNode", message: `Waiting for the task to stop on ${listNames(nodes)}.` };
}

/** A backup tool creates the object first, and writes its status a moment later. Planning in between would rerun it. */
const restoration: PauseGate = ({ run: { metadata, status } }) => {
  const [name, uid] = metadata.annotations?.[STARTED_ANNOTATION]?.split("/") ?? [];
  if (name !== metadata.name || uid === metadata.uid || status?.nodeGroups?.length) return open();
  const message =
    "This is a copy of a run that had started, and it has no results. Restore its status, " +
    `or run every node again with: clusterjob resume ${metadata.name} -n ${metadata.namespace}`;
  return closed("Restored", message, Infinity);
};

const suspension: PauseGate = ({ run: { spec } }) =>
  spec.suspend ? closed("Suspended", "No node starts while spec.suspend is true.", Infinity) : open();

const windows: PauseGate = ({ run: { spec }, now }) => {
  const { open: isOpen, changesAt } = windowAt(spec.windows, now);
  if (isOpen) return open(changesAt);
  const message = changesAt < Infinity ? `The next window opens at ${formatTime(changesAt)}.` : "No window opens.";
  return closed("OutsideWindow", message, changesAt);
};

const lock: Gate = ({ spec, progress, lockWait }) => {
  if (!spec.lockName || progress.holdsLock) return open();
  return closed("WaitingForLock", lockWait?.message ?? "", lockWait?.until ?? Infinity);
};

const soak: Gate = (rollout) => {
  const end = soakEnd(rollout);
  if (end === undefined) return open();
  return closed("Soaking", `Group ${currentGroup(rollout)?.name} soaks until ${formatTime(end)}.`, end);
};

const approval: Gate = (rollout) => {
  const { spec, progress } = rollout;
  const index = progress.endedGroups;
  const group = currentGroup(rollout);
  const isApproved = !needsApproval(spec, index) || (spec.approvedGroupCount ?? 0) > index;
  if (!group || isApproved || currentGroupHasBegun(rollout)) return open();
  return closed("AwaitingApproval", `Group ${group.name} starts once approvedGroupCount is ${index + 1}.`, Infinity);
};

/** A group does not begin while a task that we gave up on may still be running on a node of another group. */
const earlierTasks: Gate = (rollout) => {
  const others = rollout.stopping.filter((node) => !currentGroup(rollout)?.nodes.includes(node));
  if (others.length === 0 || currentGroupHasBegun(rollout)) return open();
  return { cause: waitingForTasksToStop(others), wakeAt: Infinity };
};

/** Within a group the gate stays open, and nodes that await a pass keep their places instead. */
const healthAfterNodes: Gate = (rollout) => {
  if (awaitingHealth(rollout).length === 0 || hasNodeIn(rollout, "Running")) return open();
  const isMidGroup = currentGroupHasBegun(rollout) && nodesOf(currentGroup(rollout), "Waiting", rollout).length > 0;
  return isMidGroup ? open() : { cause: waitingForHealth(rollout), wakeAt: Infinity };
};

const healthBeforeNodes: Gate = (rollout) => {
  const { health } = rollout.progress;
  return !health || health.passed ? open() : { cause: waitingForHealth(rollout), wakeAt: Infinity };
};

// Status names the first gate that is closed, in this order.
const PAUSE_GATES: PauseGate[] = [restoration, suspension, windows];
const GATES: Gate[] = [lock, healthAfterNodes, soak, approval, earlierTasks, healthBeforeNodes];

export function isPaused(snapshot: Pick<Snapshot, "run" | "now">): boolean {
  return PAUSE_GATES.some((gate) => gate(snapshot).cause);
}

export function areGatesOpenButForHealth(rollout: Rollout): boolean {
  const others = GATES.filter((gate) => gate !== healthAfterNodes && gate !== healthBeforeNodes);
  return !isPaused(rollout.snapshot) && others.every((gate) => !gate(rollout).cause);
}

/** The cause of the first closed gate, and the next time at which any gate moves by itself. */
export function checkGates(rollout: Rollout): GateState {
  const states = [...PAUSE_GATES.map((gate) => gate(rollout.snapshot)), ...GATES.map((gate) => gate(rollout))];
  const times = states.map(({ wakeAt }) => wakeAt).filter((time) => time > rollout.snapshot.now);
  return { cause: states.find(({ cause }) => cause)?.cause, wakeAt: earliest(...times) };
}
