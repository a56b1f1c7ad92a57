import type { ClusterJobSpec } from "../../api/cluster-job-spec.js";
import type { Cause } from "../../api/cluster-job-status.js";
import { formatTime } from "../../time/instants.js";
import { windowAt } from "../../time/windows.js";
import { listNames } from "../status/messages.js";
import { runAhead } from "./lock.js";
import { currentGroup, currentGroupHasBegun, type Rollout } from "./rollout.js";
import { soakEnd } from "./soak.js";

/** Gives the cause while it is closed. */
type Gate = (rollout: Rollout) => Cause | undefined;

export function needsApproval({ strategy }: ClusterJobSpec, groupIndex: number): boolean {
  if (strategy.approval === "AfterCanary") return strategy.canaryNodes > 0 && groupIndex === 1;
  return strategy.approval === "EveryGroup";
}

const suspended: Gate = ({ spec }) =>
  spec.suspend ? { reason: "Suspended", message: "No node starts while spec.suspend is true." } : undefined;

const outsideWindow: Gate = ({ spec, snapshot }) => {
  const { open, changesAt } = windowAt(spec.windows, snapshot.now);
  if (open) return undefined;
  const message = changesAt < Infinity ? `The next window opens at ${formatTime(changesAt)}.` : "No window opens.";
  return { reason: "OutsideWindow", message };
};

const waitingForLock: Gate = ({ spec, progress, snapshot }) => {
  if (!spec.lockName || progress.holdsLock) return undefined;
  return {
    reason: "WaitingForLock",
    message: `${runAhead(snapshot)?.metadata.name} is ahead for the lock ${spec.lockName}.`,
  };
};

const soaking: Gate = (rollout) => {
  const end = soakEnd(rollout);
  if (end === undefined) return undefined;
  return { reason: "Soaking", message: `Group ${currentGroup(rollout)?.name} soaks until ${formatTime(end)}.` };
};

const awaitingApproval: Gate = (rollout) => {
  const { spec, progress } = rollout;
  const index = progress.endedGroups;
  const group = currentGroup(rollout);
  const isApproved = !needsApproval(spec, index) || (spec.approvedGroupCount ?? 0) > index;
  if (!group || isApproved || currentGroupHasBegun(rollout)) return undefined;
  return { reason: "AwaitingApproval", message: `Group ${group.name} starts once approvedGroupCount is ${index + 1}.` };
};

const otherGroupsStopping: Gate = (rollout) => {
  const others = rollout.stopping.filter((node) => !currentGroup(rollout)?.nodes.includes(node));
  if (others.length === 0 || currentGroupHasBegun(rollout)) return undefined;
  return waitingForStop(others);
};

export function waitingForStop(nodes: readonly string[]): Cause {
  return { reason: "WaitingForNode", message: `Waiting for the task to stop on ${listNames(nodes)}.` };
}

const GATES: Gate[] = [suspended, outsideWindow, waitingForLock, soaking, awaitingApproval, otherGroupsStopping];

/** Why no plan may be made and no node may start just now. */
export function firstClosedGate(rollout: Rollout): Cause | undefined {
  for (const gate of GATES) {
    const cause = gate(rollout);
    if (cause) return cause;
  }
  return undefined;
}
