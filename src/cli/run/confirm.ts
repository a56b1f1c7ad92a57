import type { ClusterJob } from "../../api/cluster-job.js";
import { resolveAmount } from "../../api/fields/basics/amount.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, UserError } from "../../kit/index.js";
import type { RunManifest } from "../input/manifest.js";
import { ignoreForbidden } from "../lookup/errors.js";
import { previewRun } from "../plan/preview.js";
import { groupLines } from "../plan/print-plan.js";
import { plural } from "../view/wording.js";
import { ask, isInteractive } from "./question.js";

function describeNodes(preview: ClusterJob | undefined): string {
  if (!preview) return "every selected node (you may not count them)";
  const { waiting = 0, skipped = 0 } = preview.status?.nodeCounts ?? {};
  return `${plural(waiting, "node")}${skipped > 0 ? ` (${skipped} more skipped)` : ""}`;
}

function describeAction({ spec: { maintenance } }: RunManifest): string {
  if (maintenance?.drain) return "Drain and run on";
  return maintenance?.cordon ? "Cordon and run on" : "Run on";
}

function describeGroups({ spec: { strategy }, status }: ClusterJob): string[] {
  const groups = status?.nodeGroups ?? [];
  const { lines } = groupLines(groups);
  if (groups.length < 2) return ["One group:", ...lines];
  const heading = `${groups.length} groups, one after the other`;
  if (strategy.type !== "batch" || strategy.batch?.order !== "random") return [`${heading}:`, ...lines];
  // The run will shuffle differently, so only the sizes are true.
  return [`${heading}, with the nodes in random order:`, ...lines.map((line) => line.replace(/: .*/, ""))];
}

function describeFailures({ spec }: RunManifest, preview: ClusterJob | undefined): string {
  const { strategy, failureStrategy, maxFailures = 0, maintenance } = spec;
  const { nodeGroups, nodeCounts } = preview?.status ?? {};
  const limit = strategy.maxParallel ?? maintenance?.maxUnavailable ?? maintenance?.waitForPods;
  const isOneGroup = nodeGroups ? nodeGroups.length === 1 : strategy.type === "all" && !strategy.canaryNodes;
  if (isOneGroup && limit === undefined) return "The nodes all start at once, so a failure stops none of them.";
  const tolerated = nodeCounts ? resolveAmount(maxFailures, nodeCounts.waiting, Math.floor) : maxFailures;
  if (failureStrategy === "exit" && tolerated === 0) return "The first failure stops the run.";
  const canary = strategy.canaryNodes ? "A failed canary stops the run. After that, " : undefined;
  if (failureStrategy !== "exit") return canary ? `${canary}a failure does not.` : "A failure does not stop the run.";
  return `${canary ? `${canary}it` : "The run"} stops once more than ${tolerated} of the nodes have failed.`;
}

/** What the user should know before agreeing. Without a preview, the nodes could not be listed. */
export function outlookLines(manifest: RunManifest, preview: ClusterJob | undefined): string[] {
  const { phase, reason, message } = preview?.status ?? {};
  if (phase === "Failed") return [sanitizeLine(`The run would fail with ${reason}. ${message}`)];
  return [...(preview ? describeGroups(preview) : []), describeFailures(manifest, preview)].map(sanitizeLine);
}

/** On a terminal, says where and how the task would run, and throws unless the user agrees. It needs no CRD. */
export async function confirmRun(client: Client, manifest: RunManifest): Promise<void> {
  if (!isInteractive()) return;
  const preview = await previewRun(client, manifest).catch(ignoreForbidden);
  console.error(outlookLines(manifest, preview).join("\n"));
  const place = `context ${client.context}, namespace ${manifest.metadata.namespace}`;
  const answer = await ask(sanitizeLine(`${describeAction(manifest)} ${describeNodes(preview)} in ${place}? [y/N] `));
  if (answer !== "yes") throw new UserError("Nothing was started. Answer y, or pass --yes.");
}
