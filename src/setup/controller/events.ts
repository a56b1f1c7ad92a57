import type { NodeSetupStatus } from "../../api/node-setup.js";
import type { RunEvent } from "../../run/status/events.js";
import { listNames } from "../../run/status/messages.js";

/** The Events for a change of a NodeSetup's status. Record them once that change is stored. */
export function eventsBetween(before: NodeSetupStatus, after: NodeSetupStatus): RunEvent[] {
  const events: RunEvent[] = [];
  const { revision, stableRevision, stopped, strandedNodes = 0 } = after;
  if (revision !== before.revision) {
    events.push({ type: "Normal", reason: "NewRevision", message: `The current revision is ${revision}.` });
  }
  const failed = after.failedNodes?.filter((node) => !before.failedNodes?.includes(node)) ?? [];
  // Status names only the first failed nodes, so a later one may show in the count alone.
  const more = (after.nodeCounts?.failed ?? 0) - (before.nodeCounts?.failed ?? 0) - failed.length;
  if (more > 0) failed.push(`${more} that status does not name`);
  if (failed.length > 0) {
    const stranded = strandedNodes > (before.strandedNodes ?? 0) ? " A node that fails keeps its startup taint." : "";
    events.push({ type: "Warning", reason: "NodeFailed", message: `Failed: ${listNames(failed)}.${stranded}` });
  }
  if (stopped && stopped.run !== before.stopped?.run) {
    events.push({ type: "Warning", reason: "RolloutStopped", message: stopped.message });
  }
  if (stableRevision !== before.stableRevision) {
    events.push({ type: "Normal", reason: "RevisionStable", message: `New nodes now get revision ${stableRevision}.` });
  }
  return events;
}
