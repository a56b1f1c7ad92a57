import type { ClusterJob } from "../../api/cluster-job.js";
import type { RunRecord } from "../../run/controller/records/pages.js";
import type { Entry } from "../../run/records/entry.js";
import { type NodeReport, reportOf } from "../view/report.js";
import { MARKS, type State, WORST_FIRST } from "../view/states.js";
import { formatCount, html, type Markup } from "./html.js";

export interface NodeHistory extends Pick<NodeReport, "name" | "group" | "state" | "reason" | "exitCode" | "message"> {
  /** Every recorded attempt, oldest first. */
  entries: Entry[];
  /** The entry of the result that status shows. */
  current?: Entry;
  /** Entries that a retry has replaced. */
  replaced: Entry[];
}

/** Every selected node in plan order, with its entries. */
export function historiesOf(run: ClusterJob, record: RunRecord | undefined): NodeHistory[] {
  const attempt = run.status?.attempt ?? run.spec.attempt;
  return reportOf(run).nodes.map((node) => {
    const entries = record?.entries.get(node.name) ?? [];
    // The record of an active run can be ahead of its status.
    const latest = entries.findLast((entry) => entry.attempt <= attempt);
    const current = latest?.state === node.state ? latest : undefined;
    const replaced = entries.filter((entry) => entry.attempt < (current?.attempt ?? attempt));
    return { ...node, entries, current, replaced };
  });
}

/** The attributes by which the page's filter finds a node. */
export function filterKeys({ name, state, replaced }: NodeHistory): Markup {
  return html`data-node="${name}" data-state="${state}${replaced.length > 0 && " Retried"}"`;
}

/** The states that some node has, worst first. */
export function countByState(nodes: NodeHistory[]): { state: State; count: number }[] {
  const counts = WORST_FIRST.map((state) => ({ state, count: nodes.filter((node) => node.state === state).length }));
  return counts.filter(({ count }) => count > 0);
}

export function renderCounts(nodes: NodeHistory[]): Markup[] {
  return countByState(nodes).map(
    ({ state, count }) =>
      html`<span class="count ${state}">${MARKS[state]} ${formatCount(count)} ${state.toLowerCase()}</span> `,
  );
}
