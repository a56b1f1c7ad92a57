import type { Result } from "../../api/cluster-job-status.js";
import { type Entry, MISSING_OUTPUT, type StoredLog } from "../../run/records/entry.js";
import type { NodeHistory } from "../view/history.js";
import { MARKS, WORST_FIRST } from "../view/states.js";
import { formatCount, html, type Markup } from "./html.js";
import { filterKeys } from "./nodes.js";

// So that a browser lays out little, even if every node printed something else.
const MOST_OPEN_OUTPUTS = 10;
const MOST_RESULTS_IN_SIGHT = 50;
const MOST_NAMES_IN_SIGHT = 40;

const CUTS = {
  TailBytes: "Cut: this is only the end of the log (output.tailBytes).",
  Running: "Cut: the container was still running when its log was read.",
};

/** Nodes with the same result and the same output. */
interface Outcome {
  result: Pick<Result, "state" | "reason" | "exitCode" | "message">;
  entry?: Entry;
  /** Set for a result that a retry has replaced. */
  attempt?: number;
  nodes: NodeHistory[];
}

/** Equal ones together. Failures come first, and then what most nodes share. */
function merge(outcomes: Outcome[], outputs: Map<string, string>): Outcome[] {
  const merged = new Map<string, Outcome>();
  for (const outcome of outcomes) {
    const { result, entry, attempt, nodes } = outcome;
    const { state, reason, exitCode, message } = result;
    // Outputs that were left out all look the same.
    const logs = entry?.logs?.map((log) => (outputs.has(log.hash) ? log : [log.role, log.container]));
    const key = JSON.stringify([state, reason, exitCode, message, attempt, logs, entry?.missing]);
    if (!merged.get(key)?.nodes.push(...nodes)) merged.set(key, outcome);
  }
  const rank = ({ result }: Outcome) => WORST_FIRST.indexOf(result.state);
  return [...merged.values()].sort((a, b) => rank(a) - rank(b) || b.nodes.length - a.nodes.length);
}

function renderLog({ role, container, cut }: StoredLog, text: string | undefined, isOpen: boolean): Markup {
  const label = `Output of ${container}${role === "task" ? "" : ` (${role})`}`;
  if (text === undefined) return html`<p class="caveat">${label} was left out: ${MISSING_OUTPUT.OverBudget}.</p>`;
  const caveat = cut && html` <span class="caveat">${CUTS[cut]}</span>`;
  if (text === "") return html`<p class="muted">${label} is empty.${caveat}</p>`;
  // A browser drops the first newline of a <pre>, so it gets one to drop.
  return html`<details class="printed" ${isOpen && "open"}><summary>${label}${caveat}</summary><pre>\n${text}</pre></details>`;
}

function renderOutcome({ result, entry, attempt, nodes }: Outcome, outputs: Map<string, string>, isOpen: boolean) {
  const { state, reason, exitCode, message } = result;
  const cause = [reason, exitCode ? `exit code ${exitCode}` : undefined, attempt && `attempt ${attempt}`];
  const names = html`<ul class="names">${nodes.map((node) => html`<li ${filterKeys(node)}>${node.name}</li> `)}</ul>`;
  const count = `${formatCount(nodes.length)} ${nodes.length === 1 ? "node" : "nodes"}`;
  return html`<article class="${state}" data-holder>
<h3><span>${MARKS[state]} ${state}</span> on ${count} <small>${cause.filter(Boolean).join(", ")}</small></h3>
${nodes.length > MOST_NAMES_IN_SIGHT ? html`<details class="printed" data-holder><summary>Names of the nodes</summary>${names}</details>` : names}
${message && html`<p class="message">${message}</p>`}
${entry?.logs?.map((log) => renderLog(log, outputs.get(log.hash), isOpen))}
${entry?.missing && html`<p class="caveat">Output is missing: ${MISSING_OUTPUT[entry.missing] ?? entry.missing}.</p>`}
</article>\n`;
}

/** Failures are never folded away. */
function renderOutcomes(outcomes: Outcome[], outputs: Map<string, string>): Markup {
  const cards = outcomes.map((outcome, index) => renderOutcome(outcome, outputs, index < MOST_OPEN_OUTPUTS));
  const failures = outcomes.filter(({ result }) => result.state === "Failed").length;
  const rest = cards.splice(Math.max(failures, MOST_RESULTS_IN_SIGHT));
  const summary = `Other results, none of them a failure: ${formatCount(rest.length)}`;
  return html`${cards}${rest.length > 0 && html`<details data-holder><summary>${summary}</summary>${rest}</details>`}`;
}

export function renderResults(nodes: NodeHistory[], outputs: Map<string, string>, remark: string | false): Markup {
  const render = (outcomes: Outcome[]) => renderOutcomes(merge(outcomes, outputs), outputs);
  // Status drops messages when they do not all fit, so the entry's own is better.
  const latest = nodes.map((node) => ({ result: node.latest ?? node, entry: node.latest, nodes: [node] }));
  const earlier = nodes.flatMap((node) =>
    node.earlier.map((entry) => ({ result: entry, entry, attempt: entry.attempt, nodes: [node] })),
  );
  return html`<section id="results"><h2>Results</h2>${remark && html`<p class="muted">${remark}</p>`}${render(latest)}</section>
${earlier.length > 0 && html`<section id="earlier" data-holder><h2>Earlier attempts</h2>${render(earlier)}</section>`}`;
}
