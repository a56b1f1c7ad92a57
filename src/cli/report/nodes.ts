import type { NodeHistory } from "../view/history.js";
import { MARKS, type State, WORST_FIRST } from "../view/states.js";
import { formatCount, html, type Markup } from "./html.js";

/** The attributes by which the page's filter finds a node. */
export function filterKeys({ name, state, earlier }: NodeHistory): Markup {
  return html`data-node="${name}" data-state="${state}${earlier.length > 0 && " Retried"}"`;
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
