import type { Command } from "commander";
import { ClusterJob } from "../../api/cluster-job.js";
import { RUN_FINALIZER } from "../../api/names.js";
import { OutputClosed } from "../../kit/commands/interruption.js";
import { type Client, messageOf, UserError } from "../../kit/index.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { listNames } from "../../run/status/messages.js";
import { childrenOf, type Wait, waitUntilDone } from "../lookup/leftovers.js";
import { nextCommand } from "../lookup/next-command.js";
import { pendingHooks } from "../lookup/runs.js";
import { fetchCaveat } from "../view/awaited.js";
import { table } from "../view/layout.js";
import { Session } from "./session.js";

// After `| head` has closed the pipe, Ctrl-C no longer reaches us, so the clean-up needs a limit.
const AFTER_OUTPUT_CLOSED_MS = 15_000;

/** What the controller has yet to do for the run. Its record is written before its status, so that needs no check. */
async function workLeft(client: Client, first: ClusterJob): Promise<Wait | undefined> {
  const run = await client.find(ClusterJob, first.metadata);
  if (run?.metadata.uid === first.metadata.uid) {
    const { metadata, spec, status } = run;
    if (!metadata.deletionTimestamp) {
      if (!attemptHasEnded(run))
        return { what: `attempt ${spec.attempt} to end`, detail: ", which this command drives." };
      const hooks = pendingHooks(run);
      if (hooks.length > 0) return { what: "hooks", detail: `: ${listNames(hooks)}.` };
    }
    const holdsLock = status?.progress?.holdsLock && !metadata.deletionTimestamp;
    if (holdsLock || metadata.finalizers?.includes(RUN_FINALIZER)) return { what: "the run to leave its nodes" };
  }
  // The run's finalizer does not wait for the pods of hooks and probes.
  const hasFinalizers = (await childrenOf(client, [first])).some(({ hasResultFinalizer }) => hasResultFinalizer);
  return hasFinalizers ? { what: "the clean-up of the run's pods" } : undefined;
}

/** Aborts like `signal`, but leaves time for the clean-up if only the reader of our output has gone. */
function withTimeForCleanUp(signal: AbortSignal): AbortSignal {
  const later = new AbortController();
  const abort = () => later.abort(signal.reason);
  const onAbort = () =>
    signal.reason instanceof OutputClosed ? setTimeout(abort, AFTER_OUTPUT_CLOSED_MS).unref() : abort();
  if (signal.aborted) onAbort();
  else signal.addEventListener("abort", onAbort);
  return later.signal;
}

/** Adds what becomes of the run now, and how to carry on. */
function withNextSteps(error: unknown, run: ClusterJob, program: Command, session?: Session): unknown {
  const watch = nextCommand(program, run, "status", "--watch", "--standalone");
  // The answer "no" at a gate names its own commands.
  if (error instanceof OutputClosed || messageOf(error).includes(watch)) return error;
  const driven = session?.otherDriver === "operator";
  const outlook = {
    operator: "The run goes on.",
    command: "No further node starts, unless the other command is still driving the run.",
    nobody: "No further node starts, and nothing is cleaned up. Tasks that are running go on.",
  }[session?.otherDriver ?? "nobody"];
  const steps = table([
    ["To carry on:", watch],
    driven
      ? ["To end it:", nextCommand(program, run, "cancel")]
      : ["To end and delete it:", nextCommand(program, run, "delete", "--standalone")],
  ]);
  return new UserError([messageOf(error), outlook, ...fetchCaveat(run), ...steps].join("\n"), { cause: error });
}

/** False only if the API server confirms that the run has ended or is gone. */
async function mayBeActive(client: Client, first: ClusterJob): Promise<boolean> {
  try {
    const run = await client.find(ClusterJob, first.metadata);
    return run?.metadata.uid === first.metadata.uid && !attemptHasEnded(run);
  } catch {
    return true;
  }
}

export async function driveToEnd<T>(
  client: Client,
  run: ClusterJob,
  { program, signal }: { program: Command; signal: AbortSignal },
  use: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const session = await Session.open(client, { target: run.metadata, runs: [run] }).catch((error) => {
    throw error instanceof UserError ? error : withNextSteps(error, run, program);
  });
  const { outcome } = await session
    .during(withTimeForCleanUp(signal), async (driving) => {
      const outcome = use(AbortSignal.any([signal, driving]));
      // An error after the run's end, such as one in printing its output, is no reason to skip the clean-up.
      await outcome.catch(async (error) => {
        if (driving.aborted || (await mayBeActive(client, run))) throw error;
      });
      await waitUntilDone(
        async () => (session.otherDriver === "operator" ? undefined : workLeft(client, run)),
        driving,
      );
      return { outcome };
    })
    .catch((error) => {
      throw withNextSteps(error, run, program, session);
    });
  return outcome;
}
