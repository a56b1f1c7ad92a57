import { sanitizeLine } from "../../kit/commands/sanitize.js";
import type { Client } from "../../kit/index.js";
import { listNames } from "../../run/status/messages.js";
import { isSuspended } from "../../setup/run-manifest.js";
import { currentRevision } from "../../setup/state/revision.js";
import type { NodeStanding } from "../../setup/survey.js";
import { ignoreUnavailable } from "../lookup/errors.js";
import { activeRollout } from "../lookup/node-setups.js";
import { reportOfHooks } from "../view/health.js";
import { type Format, reportOf, serializeReport } from "../view/report.js";
import { plural } from "../view/wording.js";
import { checkGroupLabel } from "./check-nodes.js";
import type { SetupFile } from "./plan-file.js";
import { previewSetup, type SetupPreview } from "./preview-setup.js";
import { groupLines, LIST_ALL_HINT, MOST_NAMES, printOutlook } from "./print-plan.js";
import { forecastChecks } from "./start-forecast.js";

const CAPTIONS = {
  UpToDate: "Up to date",
  New: "New",
  Rebooted: "Rebooted",
  Failed: "Failed, until a retry",
  Skipped: "Skipped",
  Behind: "Behind",
};

interface NodePlan {
  name: string;
  state: keyof typeof CAPTIONS;
  /** The revision that it would run. */
  revision?: string;
  group?: string;
  reason?: string;
  message?: string;
}

function planOfNode({ node: { name }, record, need }: NodeStanding, revision: string): NodePlan {
  if (!need && record.succeeded === revision) return { name, state: "UpToDate" };
  if (!need) return { name, state: "Failed", reason: record.last?.failure?.reason };
  if (need.lane === "rollout" && need.obstacle) return { name, state: "Skipped", ...need.obstacle };
  const state = ({ rollout: "Behind", new: "New", boot: "Rebooted" } as const)[need.lane];
  return { name, state, revision: need.revision.id, ...need.obstacle };
}

/** The nodes of the rollout come first, in its order. */
function planOfNodes({ standings, target, rollout }: SetupPreview): NodePlan[] {
  const plans = new Map(standings.map((each) => [each.node.name, planOfNode(each, target.current.id)]));
  const groups = new Map(rollout && reportOf(rollout).nodes.map(({ name, group }) => [name, group]));
  return [...new Set([...groups.keys(), ...[...plans.keys()].sort()])].flatMap((name) => {
    const plan = plans.get(name);
    return plan ? { ...plan, group: groups.get(name) } : [];
  });
}

function captionOf({ state, revision, reason, message }: NodePlan): string {
  const cause = reason && `${reason}${message ? ` (${message})` : ""}`;
  const startsAtOnce = state === "New" || state === "Rebooted";
  const start = startsAtOnce && `would run revision ${revision} ${cause ? "after a wait" : "at once"}`;
  return [CAPTIONS[state], start, cause].filter(Boolean).join(", ");
}

function describeRevision({ live, target: { setup, current } }: SetupPreview): string {
  const subject = `nsu/${setup.metadata.name}`;
  if (!live) return `${subject} would be created, with revision ${current.id}.`;
  const before = currentRevision(live.spec);
  if (before === current.id) return `${subject} would keep revision ${before}.`;
  return `${subject} would go from revision ${before} to ${current.id}.`;
}

function planLines(preview: SetupPreview, nodes: NodePlan[], continuing: string | undefined): string[] {
  const { target, rollout, live } = preview;
  const lines = [describeRevision(preview)];
  const byCaption = new Map<string, string[]>();
  for (const node of nodes.filter(({ group }) => !group)) {
    const names = byCaption.get(captionOf(node)) ?? [];
    byCaption.set(captionOf(node), names);
    names.push(node.name);
  }
  for (const [caption, names] of byCaption) {
    lines.push(`${caption}: ${plural(names.length, "node")}: ${listNames(names, MOST_NAMES)}`);
  }

  const groups = rollout?.status?.nodeGroups ?? [];
  const { lines: ofGroups, hint } = groupLines(groups);
  const size = `${plural(groups.flatMap((group) => group.nodes).length, "node")} in ${plural(groups.length, "group")}`;
  if (rollout) lines.push(`A rollout would run on ${size}:`, ...ofGroups);
  else if (continuing) lines.push(`The rollout ${continuing} would go on, with the groups that it has.`);
  else if (target.setup.status?.stopped) lines.push("The rollout of this revision has stopped, and needs a retry.");
  else lines.push(nodes.length > 0 ? "There would be no rollout." : "No node is selected.");
  if (isSuspended(target.setup)) lines.push("No node starts while suspend is true.");
  if (live?.status?.active) lines.push("Its active runs may still change which nodes are up to date.");
  if (hint.length > 0 || [...byCaption.values()].some(({ length }) => length > MOST_NAMES)) lines.push(LIST_ALL_HINT);
  return lines.map(sanitizeLine);
}

/** Prints what applying the file would cause, then throws a UserError if its rollout would fail at once. */
export async function printSetupPlan(client: Client, file: SetupFile, format?: Format): Promise<void> {
  const preview = await previewSetup(client, file);
  const { live, target } = preview;
  const { metadata, status } = target.setup;
  const revision = target.current.id;
  const previousRevision = live && currentRevision(live.spec);
  // An edit that keeps the revision starts no second rollout.
  const active = live && previousRevision === revision && (await activeRollout(client, live).catch(ignoreUnavailable));
  const continuing = active ? active.metadata.name : undefined;
  if (continuing) preview.rollout = undefined;

  const nodes = planOfNodes(preview);
  const { name, namespace } = metadata;
  const checks = preview.rollout && (await forecastChecks(client, preview.rollout));
  const report = {
    kind: "NodeSetup",
    name,
    namespace,
    revision,
    previousRevision,
    stableRevision: status?.stableRevision,
    stopped: status?.stopped !== undefined,
    rollout: continuing,
    nodes,
    checks,
    hooks: preview.rollout && reportOfHooks(preview.rollout),
  };
  console.log(format ? serializeReport(report, format) : planLines(preview, nodes, continuing).join("\n"));
  if (!preview.rollout) return;
  await checkGroupLabel(client, preview.rollout, {});
  await printOutlook(client, preview.rollout, checks, format);
}
