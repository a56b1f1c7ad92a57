import type { ClusterJob } from "../../api/cluster-job.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { chunks, fit, pad, widest } from "./layout.js";
import { type NodeReport, reportOf } from "./report.js";
import { MARKS, type Paint, type State, worstOf } from "./states.js";

/** A labelled section of the map: one group, several consecutive groups, or the nodes that are in no group. */
interface Band {
  label: string;
  nodes: NodeReport[];
}

/** The run's nodes in at most `most` bands. */
export function bandsOf(run: ClusterJob, most: number): Band[] {
  const byGroup = new Map<string | undefined, NodeReport[]>();
  for (const node of reportOf(run).nodes) {
    if (!byGroup.get(node.group)?.push(node)) byGroup.set(node.group, [node]);
  }
  if (most < 2 && byGroup.size > 1) return [{ label: "all", nodes: [...byGroup.values()].flat() }];
  const unplanned = byGroup.get(undefined);
  byGroup.delete(undefined);
  const size = Math.ceil(byGroup.size / Math.max(1, unplanned ? most - 1 : most)) || 1;
  const bands = chunks([...byGroup], size).map((groups, index) => {
    const first = index * size;
    const range = groups.length > 1 ? `groups ${first}-${first + groups.length - 1}` : `group ${first}`;
    return {
      label: size > 1 ? range : sanitizeLine(groups[0]?.[0] ?? ""),
      nodes: groups.flatMap(([, nodes]) => nodes),
    };
  });
  return unplanned ? [...bands, { label: "no group", nodes: unplanned }] : bands;
}

/** Draws the nodes by name if they fit. Otherwise each cell stands for `scale` nodes and shows their worst state. */
export function nodeMap(
  run: ClusterJob,
  width: number,
  height: number,
  paint: Paint,
): { lines: string[]; scale: number } {
  const bands = bandsOf(run, height);
  const labelWidth = Math.min(widest(bands.map(({ label }) => label)), Math.floor(width / 3));
  const room = width - labelWidth - 2;
  if (height < 1 || room < 1) return { lines: [], scale: 1 };
  const fits = (nodesPerLine: number) =>
    bands.reduce((sum, { nodes }) => sum + Math.ceil(nodes.length / nodesPerLine), 0) <= height;
  const draw = (linesOf: (nodes: NodeReport[]) => string[]) =>
    bands.flatMap(({ label, nodes }) =>
      linesOf(nodes).map((line, at) => `${pad(at === 0 ? fit(label, labelWidth, "start") : "", labelWidth)}  ${line}`),
    );

  // Measuring names is slow, so skip it if even the shortest names could not fit.
  if (fits(room / 4)) {
    const nameWidth = widest(bands.flatMap(({ nodes }) => nodes.map(({ name }) => sanitizeLine(name))));
    const perLine = Math.floor(room / (nameWidth + 4));
    const cell = ({ state, name }: NodeReport) => `${paint(state, MARKS[state])} ${pad(sanitizeLine(name), nameWidth)}`;
    if (fits(perLine)) {
      return { lines: draw((nodes) => chunks(nodes.map(cell), perLine).map((cells) => cells.join("  "))), scale: 1 };
    }
  }

  let scale = 1;
  while (!fits(room * scale)) scale++;
  const lines = draw((nodes) => {
    const cells = chunks(nodes, scale).map((cell) => worstOf(cell.map(({ state }) => state)));
    return chunks(cells, room).map((states) => marks(states, paint));
  });
  return { lines, scale };
}

/** Colours each run of equal marks as a whole, which needs fewer escape codes. */
function marks(states: State[], paint: Paint): string {
  let line = "";
  let start = 0;
  for (const [at, state] of states.entries()) {
    if (states[at + 1] === state) continue;
    line += paint(state, MARKS[state].repeat(at + 1 - start));
    start = at + 1;
  }
  return line;
}
