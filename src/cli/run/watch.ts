import type { ClusterJob } from "../../api/cluster-job.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, isForbidden, UserError } from "../../kit/index.js";
import { listNames } from "../../run/status/messages.js";
import { applyEdit, approve } from "../edit/run.js";
import { printLogs } from "../logs/print.js";
import { fetchCaveat, groupAwaitingApproval, nextStep } from "../view/awaited.js";
import { healthLines } from "../view/health.js";
import { table } from "../view/layout.js";
import { type FollowOptions, followRun, type Interlude } from "../view/live/follow.js";
import { resultLines } from "../view/summary.js";
import { reportError } from "../view/warnings.js";
import { phaseOf, plural } from "../view/wording.js";
import { type Answer, ask, isInteractive } from "./question.js";

interface WatchOptions extends FollowOptions {
  dedupe?: boolean;
  diff?: boolean;
}

const MOST_NAMES = 3;

/** Follows a run to the end of its attempt. On a terminal, it shows the output so far at each approval, and asks. */
export function followAndAsk(client: Client, started: ClusterJob, options: WatchOptions): Promise<ClusterJob> {
  if (!isInteractive()) return followRun(client, started, options);
  const { dedupe, diff } = options;
  // Whoever gave the last approval has seen the groups before that one.
  const lastApproved = Math.max(0, (started.spec.approvedGroupCount ?? 0) - 1);
  let shownGroups = Math.min(lastApproved, started.status?.progress?.endedGroups ?? 0);
  /** A run of an older generation has been answered, although the watch may not show that yet. */
  let askFromGeneration = 0;

  /** Shows what is new of the groups before `end`. On standard error, since standard output gets it all at the end. */
  async function showOutput(run: ClusterJob, end: number, signal: AbortSignal): Promise<void> {
    const groups = run.status?.nodeGroups?.slice(shownGroups, end) ?? [];
    if (groups.length === 0) return;
    shownGroups = end;
    console.error(sanitizeLine(`Output of ${listNames(groups.map(({ name }) => name))}:`));
    const nodes = groups.flatMap((group) => group.nodes);
    await printLogs(client, run, { nodes, dedupe, diff, signal, to: process.stderr }).catch((error) => {
      if (!signal.aborted) reportError(error);
    });
    console.error();
  }

  async function askForApproval(run: ClusterJob, index: number, signal: AbortSignal): Promise<void> {
    await showOutput(run, index, signal);
    if (signal.aborted) return;
    const { nodeGroups = [] } = run.status ?? {};
    const { name, nodes = [] } = nodeGroups[index] ?? {};
    const next = `Next is group ${index + 1} of ${nodeGroups.length}: ${listNames(nodes, MOST_NAMES)}`;
    console.error([...resultLines(run), ...healthLines(run), sanitizeLine(next)].join("\n"));
    const question = sanitizeLine(`Start group ${name} on ${plural(nodes.length, "node")}? [y/n] `);
    let answer: Answer = "other";
    while (answer === "other") {
      answer = await ask(question, { signal, discardsEarlierKeys: true }).catch(() => "closed");
    }
    if (answer === "no" || answer === "interrupted") throw leftWaiting(run, options);
    if (answer === "closed") askFromGeneration = Infinity;
    if (answer === "withdrawn" && !options.signal.aborted) console.error("The run has changed meanwhile.");
    if (answer === "yes") await approveAsAsked(run);
    console.error();
  }

  /** The edit fails if the spec is no longer that of `asked`, so it cannot open a later gate. */
  async function approveAsAsked(asked: ClusterJob): Promise<void> {
    try {
      const { run } = await applyEdit(client, asked, "approve", approve(asked, false));
      askFromGeneration = run.metadata.generation ?? 0;
    } catch (error) {
      reportError(error);
      // Someone with the right can still approve from elsewhere.
      if (isForbidden(error)) askFromGeneration = Infinity;
    }
  }

  function interludeFor(run: ClusterJob): Interlude | undefined {
    const { generation = 0 } = run.metadata;
    const index = groupAwaitingApproval(run);
    if (index !== undefined && generation >= askFromGeneration) {
      return {
        play: (signal) => askForApproval(run, index, signal),
        lastsWhile: (now) => now.metadata.generation === generation && groupAwaitingApproval(now) === index,
      };
    }
    const begun = run.status?.progress?.begunGroups ?? 0;
    const isSoaking = phaseOf(run).reason === "Soaking" && begun < (run.status?.nodeGroups?.length ?? 0);
    if (!isSoaking || begun <= shownGroups) return undefined;
    return { play: (signal) => showOutput(run, begun, signal), lastsWhile: () => true };
  }

  return followRun(client, started, { ...options, interludeFor });
}

function leftWaiting(run: ClusterJob, { program, standalone }: WatchOptions): UserError {
  const driving = standalone ? ["--standalone"] : [];
  const steps = [
    nextStep("To go on:", program, run, "approve", "--watch", ...driving),
    nextStep("To end it:", program, run, "cancel"),
    ...(standalone ? [nextStep("and then:", program, run, "status", "--watch", ...driving)] : []),
  ];
  return new UserError(["Not approved. The run goes on waiting.", ...fetchCaveat(run), ...table(steps)].join("\n"));
}
