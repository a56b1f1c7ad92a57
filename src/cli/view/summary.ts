import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { ResultEntry } from "../../api/cluster-job-status.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { listNames } from "../../run/status/messages.js";
import { nextCommand } from "../lookup/next-command.js";
import { owningSetup } from "../lookup/node-setups.js";
import { fetchesFiles } from "../task/fetch-step.js";
import { awaitedSteps, controllerSteps } from "./awaited.js";
import { healthLines } from "./health.js";
import { paragraphs, table } from "./layout.js";
import { MARKS, type State } from "./states.js";
import {
  countsOf,
  describeElapsed,
  describeLag,
  describeResultBriefly,
  isPickedUp,
  phaseOf,
  plural,
} from "./wording.js";

// Failures come last, so that they are still on the screen when the output ends.
const ORDER: State[] = ["Succeeded", "Skipped", "Waiting", "Running", "Failed"];
const RESULTS_PER_STATE = 10;

/** Nodes grouped by result, ending with the command to type next. It has no final newline. */
export function summaryOf(run: ClusterJob, program: Command, standalone?: boolean): string {
  return paragraphs(headlineOf(run), resultLines(run), healthLines(run), nextSteps(run, program, standalone));
}

export function headlineOf(run: ClusterJob): string[] {
  const { phase, reason } = phaseOf(run);
  const { done, total } = countsOf(run);
  const elapsed = describeElapsed(run, Date.now());
  const facts = [
    `${phase}${reason ? ` (${reason})` : ""}`,
    `${done}/${total} nodes done${elapsed ? ` in ${elapsed}` : ""}`,
  ];
  if (run.spec.attempt > 1) facts.push(`attempt ${run.spec.attempt}`);
  const message = isPickedUp(run) || attemptHasEnded(run) ? run.status?.message : describeLag(run);
  return [`${run.metadata.name}: ${facts.join(", ")}`, ...(message ? [message] : [])].map(sanitizeLine);
}

export function resultLines(run: ClusterJob): string[] {
  return ORDER.flatMap((state) => {
    const entries = (run.status?.results ?? []).filter((entry) => entry.state === state);
    entries.sort((a, b) => b.nodes.length - a.nodes.length);
    const lines = entries.slice(0, RESULTS_PER_STATE).flatMap(entryLines);
    const rest = entries.slice(RESULTS_PER_STATE).flatMap(({ nodes }) => nodes).length;
    if (rest > 0) lines.push(`${MARKS[state]} ${state} on ${plural(rest, "more node")}; status -o json lists them all`);
    return lines;
  });
}

function entryLines(entry: ResultEntry): string[] {
  const { state, nodes } = entry;
  const detail = describeResultBriefly(entry);
  const heading = `${MARKS[state]} ${state} on ${plural(nodes.length, "node")}: ${sanitizeLine(listNames([...nodes].sort()))}`;
  return detail ? [heading, `    ${detail}`] : [heading];
}

/** After a --standalone command, a retry would have no controller unless it brings its own. */
export function nextSteps(run: ClusterJob, program: Command, standalone?: boolean): string[] {
  const command = (verb: string, ...flags: string[]) => sanitizeLine(nextCommand(program, run, verb, ...flags));
  const retry = sanitizeLine(retryCommand(run, program, standalone));
  const { phase, reason } = phaseOf(run);
  const { succeeded, failed, waiting } = countsOf(run);
  const steps: string[][] = [];
  if (failed > 0) steps.push(["See what failed:", command("logs", "--failed")]);
  if (!attemptHasEnded(run)) {
    const awaited = awaitedSteps(run, program);
    steps.push(...(awaited.length > 0 ? awaited : [["Follow it:", command("status", "--watch")]]));
    if (!isPickedUp(run)) steps.push(...controllerSteps(run, program));
  } else if (reason === "HealthCheckFailed") {
    // Every node may have succeeded, and a retry then only checks again.
    if (succeeded > 0) steps.push(["See what the task did:", command("logs")]);
    steps.push([
      failed + waiting > 0 ? "Once it is healthy, run the rest:" : "Once it is healthy, check again:",
      retry,
    ]);
  } else if (phase === "Failed" && failed + waiting > 0) steps.push(["Run the rest again:", retry]);
  else if (succeeded > 0) steps.push(["See the output:", command("logs")]);
  else steps.push(["See every node:", command("status", "-o", "yaml")]);
  return table(steps);
}

function retryCommand(run: ClusterJob, program: Command, standalone?: boolean): string {
  const driving = standalone ? ["--standalone"] : [];
  if (fetchesFiles(run))
    return nextCommand(program, run, "rerun", "--failed", "--waiting", "--output-dir", "DIR", ...driving);
  const setup = owningSetup(run);
  if (setup) return nextCommand(program, setup, "retry");
  return nextCommand(program, run, "retry", ...(standalone ? ["--watch", ...driving] : []));
}
