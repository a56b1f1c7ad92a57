import { createHash } from "node:crypto";
import type { ClusterJob } from "../../api/cluster-job.js";
import { DEFAULT_OUTPUT } from "../../api/fields/output.js";
import { notesOf } from "../../api/notes.js";
import type { RunRecord } from "../../run/controller/records/pages.js";
import { templateHash } from "../../run/records/entry.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { isFinal } from "../../run/status/results.js";
import { checkLines, hookLines } from "../view/health.js";
import { historyOf, type NodeHistory } from "../view/history.js";
import type { State } from "../view/states.js";
import { awaitsRetry, describeElapsed, NOT_PICKED_UP, phaseOf } from "../view/wording.js";
import { FILTER_SCRIPT, renderFilter } from "./filter.js";
import { formatCount, formatTime, html, Markup } from "./html.js";
import { countByState, renderCounts } from "./nodes.js";
import { renderResults } from "./results.js";
import { STYLE } from "./style.js";
import { renderSpec, renderTask } from "./task.js";
import { renderTimeline } from "./timeline.js";

export const NOT_PERMITTED =
  "The user who made this report may not read ClusterJobRecords, so it has no times, output or earlier attempts.";

const LOOKS: Record<string, State> = { Completed: "Succeeded", Failed: "Failed", Running: "Running" };

const KEPT = {
  All: false,
  Failed: "Output is kept only for nodes that failed (output.keep: Failed).",
  None: "This run keeps no output (output.keep: None).",
} as const;

/** The whole report. `record` is undefined for a user who may not read it. */
export function renderPage(run: ClusterJob, record: RunRecord | undefined, now: number): string {
  const nodes = historyOf(run, record);
  const scriptHash = createHash("sha256").update(FILTER_SCRIPT).digest("base64");
  const policy = `default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${scriptHash}'; base-uri 'none'; form-action 'none'`;
  const kept = nodes.some(({ latest }) => latest) && KEPT[(run.spec.output ?? DEFAULT_OUTPUT).keep];
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${new Markup(policy)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${run.metadata.name}: ${phaseOf(run).phase}</title>
<style>${new Markup(STYLE)}</style></head><body>
${renderVerdict(run, nodes, now)}
${caveatsOf(run, record, nodes).map((text) => html`<p class="notice">${text}</p>`)}
<div class="pair">${renderTask(run)}${renderNotes(run)}</div>
${nodes.length > 0 && [renderFilter(nodes), renderTimeline(nodes), renderResults(nodes, record?.outputs ?? new Map(), kept)]}
${renderSpec(run)}
<footer class="muted">Made by clusterjob report at ${formatTime(now)}. The run's UID is ${run.metadata.uid}.</footer>
<script>${new Markup(FILTER_SCRIPT)}</script></body></html>`.text;
}

function renderVerdict(run: ClusterJob, nodes: NodeHistory[], now: number): Markup {
  const { phase, reason } = phaseOf(run);
  const { name, namespace, ownerReferences } = run.metadata;
  const { startTime, completionTime, message } = awaitsRetry(run) ? {} : (run.status ?? {});
  const owner = ownerReferences?.find(({ controller }) => controller);
  const ofAttempt = run.spec.attempt > 1 ? `Attempt ${run.spec.attempt} started` : "Started";
  const cause = [reason, message].filter(Boolean).join(": ");
  const retried = nodes.filter(({ earlier }) => earlier.length > 0).length;
  const facts = [
    ["Namespace", namespace],
    [owner?.kind, owner?.name],
    [ofAttempt, startTime && formatTime(startTime)],
    ["Ended", completionTime && formatTime(completionTime)],
    [completionTime ? "Took" : "So far", describeElapsed(run, now)],
    ["Nodes retried", retried > 0 && formatCount(retried)],
  ].filter(([, value]) => value);
  const succeeded = nodes.filter(({ state }) => state === "Succeeded").length;
  const tally = `${formatCount(succeeded)} of ${formatCount(nodes.length)} ${nodes.length === 1 ? "node" : "nodes"} succeeded`;
  return html`<header class="${LOOKS[phase] ?? "Waiting"}">
<h1>${name}: <span>${phase}</span>${nodes.length > 0 && html` <small>${tally}</small>`}</h1>
${reason !== "AllNodesSucceeded" && html`<p class="message">${run.status?.phase ? cause : NOT_PICKED_UP}</p>`}
<div class="shares">${countByState(nodes).map(({ state, count }) => html`<i class="${state}" style="flex:${count}"></i>`)}</div>
${succeeded < nodes.length && html`<p>${renderCounts(nodes)}</p>`}
${[...checkLines(run), ...hookLines(run)].map(({ state, text }) => html`<p class="count ${state}">${text}</p>`)}
<dl>${facts.map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}</dl></header>`;
}

/** What a reader must know before relying on the page. */
function caveatsOf(run: ClusterJob, record: RunRecord | undefined, nodes: NodeHistory[]): string[] {
  const caveats: string[] = [];
  if (!attemptHasEnded(run)) caveats.push("The run has not ended. A node gets its bar and its output when it ends.");
  if (!record) return [...caveats, NOT_PERMITTED];
  const unrecorded = nodes.filter((node) => isFinal(node) && node.state !== "Skipped" && !node.latest).length;
  if (unrecorded > 0) {
    const count = formatCount(unrecorded);
    caveats.push(`There is no record for ${count} of the nodes that ended, so their times and output are not shown.`);
  }
  const template = templateHash(run.spec);
  const edited = nodes.filter(({ latest }) => latest?.start !== undefined && latest.template !== template).length;
  if (edited > 0) {
    caveats.push(
      `The task was edited: ${formatCount(edited)} of the nodes last ran another template than the one below.`,
    );
  }
  return caveats;
}

function renderNotes(run: ClusterJob): Markup {
  const notes = notesOf(run).map(
    ({ time, user, action, detail }) =>
      html`<tr><td>${formatTime(time)}</td><td>${user}</td><td><b>${action}</b> ${detail}</td></tr>`,
  );
  const remark =
    notes.length > 0
      ? "As noted by clusterjob commands. The cluster's audit log is the proof."
      : "No clusterjob command left a note on this run. See the cluster's audit log.";
  return html`<section id="notes"><h2>Who did what</h2><table>${notes}</table><p class="muted">${remark}</p></section>`;
}
