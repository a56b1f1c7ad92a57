import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { pino } from "pino";
import { ClusterJob } from "../../../api/cluster-job.js";
import { Informer } from "../../../kit/cache/informer.js";
import { type Client, defineSource, UserError } from "../../../kit/index.js";
import { attemptHasEnded } from "../../../run/status/conditions.js";
import { nodesIn, readResults } from "../../../run/status/results.js";
import { awaitedSteps, controllerSteps, PICK_UP_MS } from "../awaited.js";
import { awaitsRetry, describeLag, isPickedUp } from "../wording.js";
import { openDisplay } from "./display.js";
import { TimeLeft } from "./time-left.js";

const FRAME_MS = 200;
// How long the warning stays up after a watch error. It outlasts the informer's longest back-off.
const WATCH_BROKEN_MS = 15_000;

const WATCH_BROKEN = "The watch on this run broke, so this may be out of date. Trying again.";

/** Something that uses the terminal in place of the progress display, such as a question. The run is still followed. */
export interface Interlude {
  /** It must end soon after `signal` aborts. If it rejects, so does `followRun`. */
  play(signal: AbortSignal): Promise<void>;
  /** Once this is false, the signal aborts. */
  lastsWhile(run: ClusterJob): boolean;
}

export interface FollowOptions {
  program: Command;
  signal: AbortSignal;
  /** Whether this command runs the controller. It then says itself what it waits for. */
  standalone?: boolean;
  /** Called with the run as first seen, and after each change. */
  onChange?(run: ClusterJob): void;
  /** Called before each frame of a run that has not ended. */
  interludeFor?(run: ClusterJob): Interlude | undefined;
}

/**
 * Shows a run's progress on standard error, and resolves when its attempt has ended.
 * Rejects with `signal.reason`, or with a UserError if the run is deleted.
 */
export async function followRun(client: Client, run: ClusterJob, options: FollowOptions): Promise<ClusterJob> {
  const { name, namespace, uid } = run.metadata;
  const { program, standalone } = options;
  const finished = new AbortController();
  const signal = AbortSignal.any([options.signal, finished.signal]);
  let watchBrokeAt = -Infinity;
  const log = pino({ level: "warn" }, { write: () => (watchBrokeAt = Date.now()) });
  const source = defineSource(ClusterJob, { namespace, fieldSelector: `metadata.name=${name}` });
  const informer = new Informer(client, source, { log });

  // Queue every change. Otherwise we could miss the end of an attempt that is retried or deleted between two frames.
  const changes: (ClusterJob | undefined)[] = [];
  let endFrame = (): void => {};
  informer.onChange((next) => {
    changes.push(next);
    if (next && attemptHasEnded(next)) endFrame();
    watchBrokeAt = -Infinity;
  });

  const display = openDisplay(process.stderr);
  const timeLeft = new TimeLeft();
  let current = run;
  let failures: string[] = [];
  let observedAt = Date.now();
  let playing: { interlude: Interlude; over: AbortController; done: Promise<void> } | undefined;

  function show(): void {
    const now = Date.now();
    const msLeft = timeLeft.observe(current, now);
    if (standalone || isPickedUp(current)) observedAt = now;
    if (playing) return;
    const isBlind = now - watchBrokeAt < WATCH_BROKEN_MS;
    const isUnattended = !isBlind && now - observedAt > PICK_UP_MS;
    const warnings = isBlind ? [WATCH_BROKEN] : isUnattended ? [describeLag(current)] : [];
    const steps = (isUnattended ? controllerSteps : awaitedSteps)(current, program);
    display.show({ run: current, now, msLeft, failures, warnings, steps });
  }

  function play(interlude: Interlude): void {
    display.erase();
    const over = new AbortController();
    const done = interlude
      .play(AbortSignal.any([signal, over.signal]))
      .catch((error) => finished.abort(error))
      .finally(() => (playing = undefined));
    playing = { interlude, over, done };
  }

  try {
    await informer.start(signal);
    if (!informer.store.get(run.metadata)) changes.push(undefined);
    for (;;) {
      for (const next of changes.splice(0)) {
        if (next?.metadata.uid !== uid) {
          throw new UserError(`ClusterJob ${name} was deleted before it ended.\nCreate it again to start over.`);
        }
        current = next;
        failures = failuresOf(current, failures);
        options.onChange?.(current);
        if (attemptHasEnded(current)) break;
      }
      const hasEnded = attemptHasEnded(current);
      if (playing && (hasEnded || !playing.interlude.lastsWhile(current))) playing.over.abort();
      if (hasEnded) await playing?.done;
      const interlude = hasEnded || playing ? undefined : options.interludeFor?.(current);
      if (interlude) play(interlude);
      show();
      if (hasEnded) return current;
      await new Promise<void>((resolve, reject) => {
        endFrame = resolve;
        sleep(FRAME_MS, undefined, { signal }).then(resolve, reject);
      });
    }
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    finished.abort();
    await playing?.done;
    display.close();
  }
}

/** The nodes that have failed, with the new ones last. */
function failuresOf(run: ClusterJob, known: string[]): string[] {
  const failed = new Set(awaitsRetry(run) ? [] : nodesIn(readResults(run.status?.results), "Failed"));
  return [...new Set([...known.filter((node) => failed.has(node)), ...failed])];
}
