import prettyMs from "pretty-ms";
import type { Entry } from "../../run/records/entry.js";
import type { NodeHistory } from "../view/history.js";
import { MARKS, worstOf } from "../view/states.js";
import { formatTime, html, type Markup } from "./html.js";
import { filterKeys, renderCounts } from "./nodes.js";

/** With more nodes than this, the groups start folded. */
export const MOST_UNFOLDED = 200;

// In percent of the chart's width.
const GAP = 2;

interface Span {
  start: number;
  end: number;
}

/** One attempt's part of the chart. The time between attempts is left out, since a retry may come a day later. */
interface Column extends Span {
  attempt: number;
  left: number;
  width: number;
  percentPerMs: number;
}

const took = ({ start, end }: Span): string => prettyMs(Math.max(0, end - start), { unitCount: 2 });

function spanOf(entries: Entry[]): Span {
  return {
    start: entries.reduce((first, { start, end }) => Math.min(first, start ?? end), Infinity),
    end: entries.reduce((last, { end }) => Math.max(last, end), -Infinity),
  };
}

function columnsOf(entries: Entry[]): Column[] {
  const attempts = [...new Set(entries.map(({ attempt }) => attempt))].sort((a, b) => a - b);
  const spans = attempts.map((attempt) => ({ attempt, ...spanOf(entries.filter((e) => e.attempt === attempt)) }));
  // A short attempt gets room for its label. All columns have the same scale.
  const shortest = Math.max(1, ...spans.map(({ start, end }) => (end - start) / 2));
  const lengthOf = ({ start, end }: Span) => Math.max(end - start, shortest);
  const gap = Math.min(GAP, 20 / spans.length);
  const percentPerMs = (100 - gap * (spans.length - 1)) / spans.reduce((sum, span) => sum + lengthOf(span), 0);
  let left = 0;
  return spans.map((span) => {
    const column = { ...span, left, width: lengthOf(span) * percentPerMs, percentPerMs };
    left += column.width + gap;
    return column;
  });
}

const position = (left: number, width: number): string => `left:${left.toFixed(2)}%;width:${width.toFixed(2)}%`;

function renderBar(column: Column, span: Span, look: string, title: string): Markup {
  const { left, percentPerMs, start } = column;
  const style = position(left + (span.start - start) * percentPerMs, (span.end - span.start) * percentPerMs);
  return html`<i class="${look}" style="${style}" title="${title}"></i>`;
}

function renderNode(node: NodeHistory, columns: Column[]): Markup {
  const bars = node.entries.map((entry) => {
    const [column, span] = [columns.find(({ attempt }) => attempt === entry.attempt), spanOf([entry])];
    const title = `Attempt ${entry.attempt}: ${entry.state}, ${formatTime(span.start)}, ${took(span)}`;
    return column && renderBar(column, span, entry.state, title);
  });
  const times = node.entries.map((entry) => {
    const time = entry.start === undefined ? "not started" : took(spanOf([entry]));
    return html` <span class="${entry.state}">${MARKS[entry.state]} ${time}</span>`;
  });
  const state = !node.latest && html` <span class="${node.state}">${node.state.toLowerCase()}</span>`;
  return html`<div class="row" ${filterKeys(node)}><span>${node.name}</span><span class="track">${bars}</span><span>${times}${state}</span></div>\n`;
}

/** What a folded group shows: one bar for each attempt, with a mark where a node failed. */
function renderGroupBars(nodes: NodeHistory[], columns: Column[]): Markup[] {
  return columns.flatMap((column) => {
    const entries = nodes.flatMap((node) => node.entries).filter(({ attempt }) => attempt === column.attempt);
    if (entries.length === 0) return [];
    const span = spanOf(entries);
    const failures = entries.filter(({ state }) => state === "Failed");
    const look = failures.length === entries.length ? "Failed" : worstOf(entries.map(({ state }) => state));
    const isMixed = failures.length > 0 && failures.length < entries.length;
    const marks = isMixed
      ? failures.map(({ node, end }) => renderBar(column, { start: end, end }, "Failed", node))
      : [];
    return [renderBar(column, span, isMixed ? "Waiting" : look, `${formatTime(span.start)}, ${took(span)}`), ...marks];
  });
}

export function renderTimeline(nodes: NodeHistory[]): Markup {
  const columns = columnsOf(nodes.flatMap(({ entries }) => entries));
  const groups = new Map<string, NodeHistory[]>();
  for (const node of nodes) {
    const name = node.group ?? "In no group";
    if (!groups.get(name)?.push(node)) groups.set(name, [node]);
  }
  const axis = columns.map(
    (column) =>
      html`<span style="${position(column.left, column.width)}"><b>Attempt ${column.attempt}</b>, ${took(column)}<br>${formatTime(column.start)}</span>`,
  );
  const isFolded = nodes.length > MOST_UNFOLDED;
  const rows = [...groups].map(
    ([name, members]) => html`<details data-holder ${!isFolded && "open"}>
<summary class="row"><b>${name}</b><span class="track">${renderGroupBars(members, columns)}</span><span>${renderCounts(members)}</span></summary>
${members.map((node) => renderNode(node, columns))}</details>`,
  );
  return html`<section id="timeline"><h2>${columns.length > 0 ? "Timeline" : "Nodes by group"}</h2>
${isFolded && html`<p class="muted screen">Open a group, or filter, to see its nodes.</p>`}
<div class="chart">${columns.length > 0 && html`<div class="row axis"><span></span><span class="track">${axis}</span></div>`}${rows}</div>
${columns.length > 1 && html`<p class="muted">The time between attempts is left out.</p>`}</section>`;
}
