import type { ClusterJob } from "../../api/cluster-job.js";
import type { NodeGroup } from "../../api/cluster-job-status.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, isForbidden, UserError } from "../../kit/index.js";
import { listNames } from "../../run/status/messages.js";
import type { RunManifest } from "../input/manifest.js";
import type { CheckReport } from "../view/health.js";
import { type Format, reportOf, serializeReport } from "../view/report.js";
import { plural } from "../view/wording.js";
import { forecastDrain } from "./drain-forecast.js";
import { previewRun } from "./preview.js";
import { forecastChecks, forecastStart } from "./start-forecast.js";

const MOST_GROUPS = 20;
export const MOST_NAMES = 8;
export const LIST_ALL_HINT = "Add -o yaml to list every node.";

/** A line for each group. Long lists of nodes and of groups are shortened. */
export function groupLines(groups: NodeGroup[]): { lines: string[]; hint: string[] } {
  const hidden = groups.length > MOST_GROUPS + 1 ? groups.length - MOST_GROUPS : 0;
  const shown = groups.toSpliced(MOST_GROUPS - 1, hidden);
  const width = Math.max(...shown.map(({ name }) => name.length));
  const lines = shown.map(
    ({ name, nodes }) => `  ${name.padEnd(width)}  ${plural(nodes.length, "node")}: ${listNames(nodes, MOST_NAMES)}`,
  );
  if (hidden > 0) lines.splice(-1, 0, `  … ${hidden} more groups`);
  const isCut = hidden > 0 || shown.some(({ nodes }) => nodes.length > MOST_NAMES);
  return { lines, hint: isCut ? [LIST_ALL_HINT] : [] };
}

/** Skipped nodes are all listed, because they are easy to overlook. */
export function planLines({ metadata, status = {} }: ClusterJob): string[] {
  const { nodeGroups: groups = [], results = [], nodeCounts } = status;
  const { lines, hint } = groupLines(groups);
  const { waiting = 0, skipped = 0 } = nodeCounts ?? {};
  lines.unshift(
    `${metadata.name} would run on ${plural(waiting, "node")} in ${plural(groups.length, "group")}, and skip ${skipped}.`,
  );
  for (const { state, reason, message, nodes } of results) {
    if (state === "Skipped") lines.push(`Skipped, ${reason}${message ? ` (${message})` : ""}: ${nodes.join(", ")}`);
  }
  return [...lines, ...hint].map(sanitizeLine);
}

export function explainForbiddenNodes(error: unknown): never {
  if (!isForbidden(error)) throw error;
  throw new UserError("A plan needs the right to list nodes. Use a --context that has it.");
}

/** Prints the plan, then throws a UserError if a run with it would fail at once. */
export async function printPlan(client: Client, manifest: RunManifest, format?: Format): Promise<void> {
  const run = await previewRun(client, manifest).catch(explainForbiddenNodes);
  const checks = await forecastChecks(client, run);
  if (format) console.log(serializeReport({ ...reportOf(run), checks }, format));
  else console.log(planLines(run).join("\n"));
  await printOutlook(client, run, checks, format);
}

/** Says what a previewed run would meet, and throws a UserError if it would fail at once. */
export async function printOutlook(
  client: Client,
  run: ClusterJob,
  checks?: CheckReport[],
  format?: Format,
): Promise<void> {
  const { phase, reason, message, nodeCounts } = run.status ?? {};
  if (phase === "Failed") throw new UserError(sanitizeLine(`The run would fail with ${reason}. ${message}`));
  const lines = [...(await forecastStart(client, run, checks)), ...(await forecastDrain(client, run))];
  for (const line of lines) (format ? console.error : console.log)(line);
  const { type, batch } = run.spec.strategy;
  if (type === "batch" && batch?.order === "random" && (nodeCounts?.waiting ?? 0) > 1) {
    console.error("The order is random: the run will have groups of these sizes, but will deal the nodes differently.");
  }
}
