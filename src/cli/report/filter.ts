import type { NodeHistory } from "../view/history.js";
import { html, type Markup } from "./html.js";
import { countByState } from "./nodes.js";
import { MOST_UNFOLDED } from "./timeline.js";

/** It is hidden until the script shows it, since it does nothing with scripts off. */
export function renderFilter(nodes: NodeHistory[]): Markup {
  const hasRetries = nodes.some(({ earlier }) => earlier.length > 0);
  const states = [...countByState(nodes).map(({ state }) => state), ...(hasRetries ? ["Retried"] : [])];
  return html`<div id="filter" hidden>
<label>Node <input type="search" placeholder="part of a name" autocomplete="off"></label>
<label>State <select autocomplete="off"><option value="">Any</option>${states.map((state) => html`<option>${state}</option>`)}</select></label>
<output></output></div>`;
}

/** Hides each `data-node` that does not match, and each `data-holder` that has no match left. It holds no run's data. */
export const FILTER_SCRIPT = `
const filter = document.getElementById("filter");
if (filter) {
  const [input, select, output] = filter.querySelectorAll("input, select, output");
  const items = [...document.querySelectorAll("[data-node]")];
  const holders = [...document.querySelectorAll("[data-holder]")].map((holder) => [holder, holder.open]);
  const total = new Set(items.map((item) => item.dataset.node)).size;
  filter.hidden = false;
  filter.addEventListener("input", () => {
    const [name, state] = [input.value.trim().toLowerCase(), select.value];
    const shown = new Set();
    for (const item of items) {
      const matches = item.dataset.node.toLowerCase().includes(name) && item.dataset.state.includes(state);
      if (item.hidden === matches) item.hidden = !matches;
      if (matches) shown.add(item.dataset.node);
    }
    for (const [holder, wasOpen] of holders) {
      holder.hidden = !holder.querySelector("[data-node]:not([hidden])");
      holder.open = wasOpen || (shown.size < total && shown.size <= ${MOST_UNFOLDED});
    }
    const count = shown.size.toLocaleString("en-US") + " of " + total.toLocaleString("en-US");
    output.textContent = name || state ? "Filtered: " + count + " nodes are shown." : "";
  });
}
`;
