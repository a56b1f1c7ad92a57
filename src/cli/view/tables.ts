import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import type { RunRecord } from "../../run/controller/records/pages.js";
import { healthLines } from "./health.js";
import { historyLines, historyOf, tookMs } from "./history.js";
import { objectTable, paragraphs, table } from "./layout.js";
import { bandsOf } from "./node-map.js";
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
  return objectTable(header, rows, withNamespace);
}

/** A small run gets a line for each node. A large one gets counts for each group, and its nodes grouped by result. */
export function detailOf(run: ClusterJob, program: Command, record?: RunRecord): string {
  const { total } = countsOf(run);
  const body = total > MOST_NODES ? [groupTable(run), resultLines(run)] : [nodeTable(run, record)];
  const history = historyLines(run, record);
  return paragraphs(headlineOf(run), ...(total > 0 ? body : []), history, healthLines(run), nextSteps(run, program));
}

function nodeTable(run: ClusterJob, record?: RunRecord): string[] {
  const nodes = historyOf(run, record);
  const isRecorded = nodes.some(({ latest }) => latest);
  const ofRecord = (took: string, attempt: string) =>
    isRecorded ? [took, ...(run.spec.attempt > 1 ? [attempt] : [])] : [];
  const rows = nodes.map((node) => {
    const ms = tookMs(node.latest);
    const recorded = ofRecord(ms === undefined ? "-" : duration(ms), `${node.latest?.attempt ?? "-"}`);
    return [node.group ?? "-", node.name, node.state, ...recorded, describeResultBriefly(node)].map(sanitizeLine);
  });
  return table([["GROUP", "NODE", "STATE", ...ofRecord("TOOK", "ATTEMPT"), "DETAIL"], ...rows]);
}

function groupTable(run: ClusterJob): string[] {
  const rows = bandsOf(run, MOST_BANDS).map(({ label, nodes }) => [
    label,
    ...COLUMNS.map((state) => `${nodes.filter((node) => node.state === state).length}`),
  ]);
  return table([["GROUP", ...COLUMNS.map((state) => state.toUpperCase())], ...rows]);
}
