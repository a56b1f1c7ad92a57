// What the steering commands do to a NodeSetup. Each resolves with what to tell the user, worded to follow its name.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import { RETRY_ANNOTATION } from "../../api/names.js";
import { NodeSetup } from "../../api/node-setup.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, UserError } from "../../kit/index.js";
import { isSuspended } from "../../setup/run-manifest.js";
import { currentRevision } from "../../setup/state/revision.js";
import { viewSetupRun } from "../../setup/state/run-view.js";
import { nextCommand } from "../lookup/next-command.js";
import { activeRollout, hasCurrentStatus, owningSetup, rereadSetup, withKindInName } from "../lookup/node-setups.js";
import { PICK_UP_MS } from "../view/awaited.js";
import { patchWithNote } from "./notes.js";
import { applyEdit, approve as approveRun, resume as resumeRun } from "./run.js";

const POLL_MS = 200;

const setSuspend = (spec: string, value: boolean) => ({ op: "add", path: `${spec}/suspend`, value });

export async function pause(client: Client, setup: NodeSetup): Promise<string> {
  await patchWithNote(client, NodeSetup, setup, { action: "pause", patch: [setSuspend("/spec", true)] });
  return "is paused. Running nodes finish, and nodes that join wait too";
}

/** It can be suspended in three places: its spec, its template and its rollout. */
export async function resume(client: Client, setup: NodeSetup): Promise<string> {
  if (isSuspended(setup)) {
    // The controller copies this to the active runs.
    const patch = [setSuspend("/spec", false)];
    if (setup.spec.clusterJobTemplate.spec.suspend) patch.push(setSuspend("/spec/clusterJobTemplate/spec", false));
    await patchWithNote(client, NodeSetup, setup, { action: "resume", patch });
    return "is resumed";
  }
  const rollout = await activeRollout(client, setup);
  return rollout?.spec.suspend
    ? (await applyEdit(client, rollout, "resume", resumeRun(rollout))).message
    : "is not paused";
}

export async function approve(client: Client, setup: NodeSetup, all: boolean): Promise<string> {
  const rollout = await activeRollout(client, setup);
  if (!rollout || viewSetupRun(rollout).details?.purpose.revision !== currentRevision(setup.spec)) {
    throw new UserError(
      `nsu/${setup.metadata.name} has no active rollout of its current revision, so nothing was approved.\n` +
        "Check its status, and approve once it shows AwaitingApproval.",
    );
  }
  return (await applyEdit(client, rollout, "approve", approveRun(rollout, all))).message;
}

export async function retry(
  client: Client,
  setup: NodeSetup,
  { hasFile, watch }: { hasFile: boolean; watch?: boolean },
): Promise<string> {
  const { metadata, status } = setup;
  if (hasFile) {
    throw new UserError(
      `nsu/${metadata.name} is a NodeSetup, and -f is for a run.\n` +
        "Correct its own manifest and use `kubectl apply`. A new revision needs no retry.",
    );
  }
  if (!status?.stopped && !status?.nodeCounts?.failed) {
    throw new UserError(
      `nsu/${metadata.name} has no failed node and no stopped rollout, so there is nothing to retry.\n` +
        "To run every node again, give spec.rerun a new value.",
    );
  }
  const annotations = { [RETRY_ANNOTATION]: randomUUID() };
  const patched = await patchWithNote(client, NodeSetup, setup, { action: "retry", annotations });
  if (!(await statusChanges(client, patched, PICK_UP_MS))) {
    const lag = "is marked for a retry, but no controller has picked that up yet";
    if (!watch) return lag;
    console.error(`nsu/${metadata.name} ${lag}. Waiting for one.`);
    await statusChanges(client, patched, Infinity);
  }
  return `runs its failed and waiting nodes again${isSuspended(setup) ? " once it is resumed" : ""}`;
}

/** An annotation does not change the generation, so `status --watch` would take the old Stalled for the outcome. */
async function statusChanges(client: Client, before: NodeSetup, withinMs: number): Promise<boolean> {
  for (const deadline = Date.now() + withinMs; Date.now() < deadline; await sleep(POLL_MS)) {
    const setup = await rereadSetup(client, before);
    if (!isDeepStrictEqual(setup.status, before.status) && hasCurrentStatus(setup)) return true;
  }
  return false;
}

export async function refuseCancel(program: Command, client: Client, setup: NodeSetup): Promise<never> {
  const rollout = await activeRollout(client, setup);
  const lines = [
    `nsu/${setup.metadata.name} is a NodeSetup, and only a run can be cancelled.`,
    `To start no further node: ${nextCommand(program, withKindInName(setup.metadata), "pause")}`,
    ...(rollout ? [`To end its rollout: ${nextCommand(program, rollout, "cancel")}`] : []),
  ];
  throw new UserError(lines.map(sanitizeLine).join("\n"));
}

/** The NodeSetup may have given this run's nodes to another run since. */
export function refuseOwnedRun(program: Command, run: ClusterJob): void {
  const owner = owningSetup(run);
  if (!owner) return;
  const command = sanitizeLine(nextCommand(program, owner, "retry"));
  throw new UserError(`${run.metadata.name} belongs to a NodeSetup, which decides what runs again.\nUse: ${command}`);
}
