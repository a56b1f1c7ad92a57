import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { ClusterJob } from "../../api/cluster-job.js";
import { Informer } from "../../kit/cache/informer.js";
import { type Client, defineSource, UserError } from "../../kit/index.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { nodesIn, readResults } from "../../run/status/results.js";
import { openDisplay } from "./display.js";
import { Pace } from "./pace.js";
import { awaitsRetry, NOT_PICKED_UP } from "./wording.js";

const FRAME_MS = 200;
const PICK_UP_MS = 5000;
// How long the warning stays up after a watch error. It outlasts the informer's longest back-off.
const WATCH_BROKEN_MS = 15_000;

const NO_CONTROLLER = [
  NOT_PICKED_UP,
  "If none is running, start one: `clusterjob install` or `clusterjob controller`.",
];
const WATCH_BROKEN = "The watch on this run broke, so this may be out of date. Trying again.";

interface FollowOptions {
  signal: AbortSignal;
  /** Called with the run as first seen, and after each change. */
  onChange?(run: ClusterJob): void;
}

/**
 * Shows a run's progress on standard error, and resolves when its attempt has ended.
 * Rejects with `signal.reason`, or with a UserError if the run is deleted.
 */
export async function followRun(client: Client, run: ClusterJob, options: FollowOptions): Promise<ClusterJob> {
  const { name, namespace, uid } = run.metadata;
  const finished = new AbortController();
  const signal = AbortSignal.any([options.signal, finished.signal]);
  let watchBrokeAt = -Infinity;
  const log = pino({ level: "warn" }, { write: () => (watchBrokeAt = Date.now()) });
  const source = defineSource(ClusterJob, { namespace, fieldSelector: `metadata.name=${name}` });
  const informer = new Informer(client, source, { log });

  // Queue every change. Otherwise we could miss the end of an attempt that is retried or deleted between two frames.
  const changes: (ClusterJob | undefined)[] = [];
  informer.onChange((next) => {
    changes.push(next);
    watchBrokeAt = -Infinity;
  });

  const display = openDisplay(process.stderr);
  const pace = new Pace();
  let current = run;
  let failures: string[] = [];
  let observedAt = Date.now();
  const show = () => {
    const now = Date.now();
    if ((current.status?.observedGeneration ?? 0) >= (current.metadata.generation ?? 1)) observedAt = now;
    const controllerWarnings = now - observedAt > PICK_UP_MS ? NO_CONTROLLER : [];
    const warnings = now - watchBrokeAt < WATCH_BROKEN_MS ? [WATCH_BROKEN] : controllerWarnings;
    display.show({ run: current, now, msLeft: pace.observe(current, now), failures, warnings });
  };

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
      show();
      if (attemptHasEnded(current)) return current;
      await sleep(FRAME_MS, undefined, { signal });
    }
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    finished.abort();
    display.close();
  }
}

/** The nodes that have failed, with the new ones last. */
function failuresOf(run: ClusterJob, known: string[]): string[] {
  const failed = new Set(awaitsRetry(run) ? [] : nodesIn(readResults(run.status?.results), "Failed"));
  return [...new Set([...known.filter((node) => failed.has(node)), ...failed])];
}
