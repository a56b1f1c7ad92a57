import type { ClusterJob } from "../../../api/cluster-job.js";
import type { ResultEntry } from "../../../api/cluster-job-status.js";
import { sanitizeLine } from "../../../kit/commands/sanitize.js";
import { attemptHasEnded } from "../../../run/status/conditions.js";
import { readResults } from "../../../run/status/results.js";
import type { NextStep } from "../awaited.js";
import { checkLines, hookLines } from "../health.js";
import { fit, widest } from "../layout.js";
import { nodeMap } from "../node-map.js";
import { MARKS, type Paint, type State } from "../states.js";
import { countsOf, describeElapsed, describeResult, describeWait, duration, phaseOf } from "../wording.js";

/** All that one frame shows: the run, and what the CLI has learned while watching it. */
export interface Scene {
  run: ClusterJob;
  now: number;
  msLeft?: number;
  /** Failed nodes, in the order in which they were seen to fail. */
  failures: readonly string[];
  /** Warnings about the watch itself, such as a lost connection. */
  warnings: readonly string[];
  /** What to type, if the run waits for a person. */
  steps: readonly NextStep[];
}

const MOST_FAILURES = 4;
// One line for each maintenance step, and one to spare.
const MOST_DELAYED = 7;
const MOST_NAMES = 3;
const MOST_MAP_LINES = 10;

/** The lines of one frame. They never exceed `width` or `height`. */
export function pictureOf(scene: Scene, width: number, height: number, paint: Paint): string[] {
  const top = [title(scene, width), progressBar(scene, width, paint)];
  const legend = legendOf(scene.run, width, paint);
  const remarks = attemptHasEnded(scene.run) ? [] : remarksOf(scene, width, paint);
  // The 4 is for three blank lines and the line that explains the map's scale.
  const room = Math.min(MOST_MAP_LINES, height - top.length - legend.length - remarks.length - 4);
  const { lines, scale } = nodeMap(scene.run, width, room, paint);
  const key = scale > 1 ? [fit(`Each cell shows the worst of ${scale} nodes.`, width)] : [];
  const sections = [top, lines, [...legend, ...key], remarks].filter((section) => section.length > 0);
  const spaced = sections.flatMap((section) => ["", ...section]).slice(1);
  return (spaced.length <= height ? spaced : sections.flat()).slice(0, Math.max(0, height));
}

function title({ run, now }: Scene, width: number): string {
  const { nodeGroups = [], currentIndex = 0 } = run.status ?? {};
  const facts = [
    phaseOf(run).phase,
    run.spec.attempt > 1 && `attempt ${run.spec.attempt}`,
    nodeGroups.length > 1 && `group ${currentIndex + 1} of ${nodeGroups.length}`,
    describeElapsed(run, now),
  ];
  const tail = `  ${facts.filter(Boolean).join(" · ")}`;
  return fit(fit(sanitizeLine(run.metadata.name), Math.max(8, width - tail.length)) + tail, width);
}

function progressBar({ run, msLeft }: Scene, width: number, paint: Paint): string {
  const { done, total, failed } = countsOf(run);
  const share = total > 0 ? Math.min(1, done / total) : 0;
  const estimate = msLeft === undefined ? "" : `  about ${duration(msLeft)} left`;
  const text = `${Math.floor(share * 100)}%  ${done}/${total}${estimate}`;
  const length = Math.min(60, width - Math.max(38, text.length + 2));
  if (length < 5) return fit(text, width);
  const filled = Math.floor(share * length);
  const bar = paint(failed > 0 || phaseOf(run).phase === "Failed" ? "Skipped" : "Succeeded", "█".repeat(filled));
  return `${bar}${paint("Waiting", "░".repeat(length - filled))}  ${text}`;
}

function legendOf(run: ClusterJob, width: number, paint: Paint): string[] {
  const { total, succeeded, failed, running, waiting, skipped } = countsOf(run);
  if (total === 0) return [];
  const counts: [State, number][] = [
    ["Succeeded", succeeded],
    ["Failed", failed],
    ["Running", running],
    ["Waiting", waiting],
    ["Skipped", skipped],
  ];
  const lines: string[] = [];
  for (const [state, count] of counts) {
    const item = paint(count > 0 ? state : "Waiting", fit(`${MARKS[state]} ${count} ${state.toLowerCase()}`, width));
    const joined = `${lines.at(-1)}  ${item}`;
    if (lines.length > 0 && widest([joined]) <= width) lines[lines.length - 1] = joined;
    else lines.push(item);
  }
  return lines;
}

/** A command is of no use once it is cut, so a long one is continued as in a shell. */
function stepLines([caption, command]: NextStep, width: number): string[] {
  if (widest([`${caption} ${command}`]) <= width) return [`${caption} ${command}`];
  const room = Math.max(1, width - 1);
  const pieces = command.match(new RegExp(`.{1,${room}}$|.{0,${room - 1}} |.{${room}}`, "gu")) ?? [];
  return [caption, ...pieces.map((piece, at) => (at < pieces.length - 1 ? `${piece}\\` : piece))].map((line) =>
    fit(line, width),
  );
}

function remarksOf({ run, failures, warnings, steps }: Scene, width: number, paint: Paint): string[] {
  const remark = (state: State, text: string) => paint(state, fit(text, width));
  const about = ({ nodes, ...result }: ResultEntry) => {
    const room = Math.floor(width / 2);
    const shown = nodes.slice(0, nodes.length <= MOST_NAMES && nodes.join(", ").length <= room ? MOST_NAMES : 1);
    const names = fit(sanitizeLine(shown.join(", ")), room);
    const others = nodes.length > shown.length ? ` and ${nodes.length - shown.length} more` : "";
    return remark(result.state, `${MARKS[result.state]} ${names}${others}  ${describeResult(result)}`);
  };
  const checks = checkLines(run);
  // The checks' own lines say the rest.
  const wait = phaseOf(run).reason === "WaitingForHealth" && checks.length > 0 ? "WaitingForHealth" : describeWait(run);
  const entries = run.status?.results ?? [];
  const delayed = entries.filter(({ state, reason }) => state === "Running" && reason);
  const moreDelayed = delayed.slice(MOST_DELAYED).flatMap(({ nodes }) => nodes).length;
  const results = readResults(entries.filter(({ state }) => state === "Failed"));
  const latest = failures.slice(failures.length > MOST_FAILURES ? 1 - MOST_FAILURES : 0);
  const earlier = failures.length - latest.length;
  return [
    ...[...warnings, ...(wait ? [wait] : [])].map((text) => remark("Skipped", sanitizeLine(text))),
    ...steps.flatMap((step) => stepLines(step, width)),
    ...[...checks, ...hookLines(run)].map(({ state, text }) => remark(state, text)),
    ...delayed.slice(0, MOST_DELAYED).map(about),
    ...(moreDelayed > 0 ? [remark("Running", `${MARKS.Running} and ${moreDelayed} more`)] : []),
    ...(earlier > 0 ? [remark("Failed", `${MARKS.Failed} ${earlier} earlier failures`)] : []),
    ...latest.map((node) => about({ state: "Failed", ...results.get(node), nodes: [node] })),
  ];
}
