import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { healthLines } from "./health.js";
import { paragraphs, table } from "./layout.js";
import { bandsOf } from "./node-map.js";
import { reportOf } from "./report.js";
import type { State } from "./states.js";
import { headlineOf, nextSteps, resultLines } from "./summary.js";
import { countsOf, describeResultBriefly, duration, phaseOf } from "./wording.js";

const MOST_NODES = 40;
const MOST_BANDS = 10;
const COLUMNS: State[] = ["Succeeded", "Failed", "Running", "Waiting", "Skipped"];

export function tableOfRuns(runs: ClusterJob[], withNamespace: boolean, now: number): string {
  const rows = runs.map((run) => {
    const { namespace = "", name, creationTimestamp } = run.metadata;
    const { phase, reason = "" } = phaseOf(run);
    const { done, total, failed } = countsOf(run);
    const age = duration(now - Date.parse(creationTimestamp));
    return [namespace, name, phase, `${done}/${total}`, `${failed}`, reason, age].map(sanitizeLine);
  });
  const header = ["NAMESPACE", "NAME", "PHASE", "DONE", "FAILED", "REASON", "AGE"];
  return table([header, ...rows].map((row) => row.slice(withNamespace ? 0 : 1))).join("\n");
}

/** A small run gets a line for each node. A large one gets counts for each group, and its nodes grouped by result. */
export function detailOf(run: ClusterJob, program: Command): string {
  const { total } = countsOf(run);
  const body = total > MOST_NODES ? [groupTable(run), resultLines(run)] : [nodeTable(run)];
  return paragraphs(headlineOf(run), ...(total > 0 ? body : []), healthLines(run), nextSteps(run, program));
}

function nodeTable(run: ClusterJob): string[] {
  const rows = reportOf(run).nodes.map((node) =>
    [node.group ?? "-", node.name, node.state, describeResultBriefly(node)].map(sanitizeLine),
  );
  return table([["GROUP", "NODE", "STATE", "DETAIL"], ...rows]);
}

function groupTable(run: ClusterJob): string[] {
  const rows = bandsOf(run, MOST_BANDS).map(({ label, nodes }) => [
    label,
    ...COLUMNS.map((state) => `${nodes.filter((node) => node.state === state).length}`),
  ]);
  return table([["GROUP", ...COLUMNS.map((state) => state.toUpperCase())], ...rows]);
}
