// What a person has to type so that a waiting run goes on.

import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { WaitReason } from "../../api/reasons.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { viewSetupRun } from "../../setup/state/run-view.js";
import { clusterFlags, nextCommand } from "../lookup/next-command.js";
import { owningSetup } from "../lookup/node-setups.js";
import { fetchesFiles } from "../task/fetch-step.js";
import { awaitsPayload } from "../task/payload.js";
import { isPickedUp, phaseOf } from "./wording.js";

/** How long an edit may go unnoticed before we suspect that no controller is running. */
export const PICK_UP_MS = 5000;

export type NextStep = [caption: string, command: string];

export function nextStep(caption: string, ...command: Parameters<typeof nextCommand>): NextStep {
  return [caption, sanitizeLine(nextCommand(...command))];
}

/** Undefined for a wait that ends by itself. */
const STEPS: Record<WaitReason, ((run: ClusterJob, program: Command) => NextStep) | undefined> = {
  Restored: (run, program) => nextStep("Run every node again:", program, run, "resume"),
  Suspended(run, program) {
    if (awaitsPayload(run))
      return nextStep("It lacks its payload. If its command has gone, delete it:", program, run, "delete");
    // Resuming only the run would leave its NodeSetup paused, and new nodes waiting.
    const owner = viewSetupRun(run).details?.purpose.suspended ? owningSetup(run) : undefined;
    return nextStep("Resume it:", program, owner ?? run, "resume");
  },
  AwaitingApproval: (run, program) => nextStep("Approve the next group:", program, run, "approve"),
  TooManyUnavailable: (_, program) => [
    "See which nodes are out:",
    sanitizeLine(["kubectl get nodes", ...clusterFlags(program)].join(" ")),
  ],
  OutsideWindow: undefined,
  WaitingForLock: undefined,
  Soaking: undefined,
  WaitingForHealth: undefined,
  WaitingForNode: undefined,
  WaitingForApiServer: undefined,
};

/** The index of the group that waits for an approval, if one does. */
export function groupAwaitingApproval(run: ClusterJob): number | undefined {
  // Until the controller has seen an approval, status still asks for it. A second one would open the next gate.
  const isAwaited = phaseOf(run).reason === "AwaitingApproval" && isPickedUp(run) && !run.metadata.deletionTimestamp;
  return isAwaited ? (run.status?.progress?.endedGroups ?? 0) : undefined;
}

export function awaitedSteps(run: ClusterJob, program: Command): NextStep[] {
  if (attemptHasEnded(run) || run.metadata.deletionTimestamp) return [];
  const { reason } = phaseOf(run);
  const cause = run.spec.suspend && reason !== "Restored" ? "Suspended" : isPickedUp(run) && reason;
  const step = cause && Object.hasOwn(STEPS, cause) && STEPS[cause as WaitReason]?.(run, program);
  return step ? [step] : [];
}

export function installStep(program: Command): NextStep {
  const install = [program.name(), "install", ...clusterFlags(program)];
  return ["If there is no operator, install it:", sanitizeLine(install.join(" "))];
}

/** For a run that no controller has picked up. */
export function controllerSteps(run: ClusterJob, program: Command): NextStep[] {
  const steps = [installStep(program)];
  if (run.spec.maintenance || owningSetup(run)) return steps;
  return [...steps, nextStep("Or drive this run from here:", program, run, "status", "--watch", "--standalone")];
}

/** For a command that stops following a run before its end. */
export function fetchCaveat(run: ClusterJob): string[] {
  if (!fetchesFiles(run)) return [];
  return ["Only the command that created the run collects its files. Without it, the nodes that are left will fail."];
}
