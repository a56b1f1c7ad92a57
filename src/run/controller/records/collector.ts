import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { ClusterJob } from "../../../api/cluster-job.js";
import { DEFAULT_OUTPUT } from "../../../api/fields/output.js";
import { podSpecOf } from "../../../api/fields/template-parts.js";
import type { Client } from "../../../kit/index.js";
import { MINUTE, SECOND } from "../../../time/instants.js";
import { hashOfOutput, type MissingOutput, type StoredLog } from "../../records/entry.js";
import { isFinal, storedResults } from "../../status/results.js";
import type { PodView } from "../../task/child-view.js";
import { belongsTo } from "../child-list.js";
import { causeOfMissingLog, readLogTail } from "./log-tail.js";

export type Log = StoredLog & { text: string };

/** One reading of a pod's logs. */
export interface Capture {
  pod: PodView;
  ofFailure: boolean;
  at: number;
  isDone: boolean;
  /** Until it is done, those of the reading before. */
  logs?: Log[];
  missing?: MissingOutput;
}

const CONCURRENT_READS = 16;
// A slow reading goes on, but gives up its place, so that nodes that answer do not queue behind those that do not.
const LONGEST_TURN = SECOND;
const READ_TIMEOUT = 4 * SECOND;
// However many nodes are slow, a cancel waits no longer than this.
const LONGEST_WAIT = 20 * SECOND;
const CHECK_MS = 10;

/** Reads the logs of one run's pods in the background, and holds them until they are in its record. */
export class OutputCollector {
  /** By the pod's UID. */
  readonly #captures = new Map<string, Capture>();
  /** By hash, so that equal outputs are held once. */
  readonly #texts = new Map<string, string>();
  readonly #held = { all: 0, ofFailures: 0 };
  // A failure's log may be about to vanish, so it does not queue behind those of successes.
  readonly #limits = { failures: pLimit(CONCURRENT_READS), successes: pLimit(CONCURRENT_READS) };
  #lastAnswerAt = 0;
  #forbiddenUntil = 0;

  constructor(
    private readonly client: Client,
    private run: ClusterJob,
    private readonly room: (ofFailure: boolean) => number,
  ) {}

  /** Forgets the logs of the nodes whose result this version of the run has stored. */
  update(run: ClusterJob): void {
    if (run === this.run) return;
    this.run = run;
    this.#texts.clear();
    Object.assign(this.#held, { all: 0, ofFailures: 0 });
    for (const [uid, capture] of this.#captures) {
      if (this.#isSettled(capture.pod)) this.#captures.delete(uid);
      else for (const log of capture.logs ?? []) this.#hold(log, capture.ofFailure);
    }
  }

  /** Reads a log ahead of the node's result: when the task has ended, or its pod is about to go and take the log along. */
  readEarly(pod: PodView): void {
    if (pod.role === "task" && pod.started && belongsTo(pod, this.run) && !this.#isSettled(pod))
      this.read(pod, !pod.end?.succeeded || pod.deleteBy !== undefined);
  }

  /** Begins a reading, unless one is as good. Undefined if `output.keep` does not ask for it. */
  read(pod: PodView, ofFailure: boolean): Capture | undefined {
    const { keep } = this.run.spec.output ?? DEFAULT_OUTPUT;
    if (keep === "None" || (keep === "Failed" && !ofFailure)) return undefined;
    const before = this.#captures.get(pod.uid);
    // A deleted pod that only status remembers has no state.
    if (!pod.state) return before ?? { pod, ofFailure, at: 0, isDone: true, missing: "Gone" };
    const isCurrent = before && (before.pod.end || (!pod.end && Date.now() < before.at + SECOND));
    const hasMoreRoom = before?.missing === "OverBudget" && ofFailure && !before.ofFailure;
    if (isCurrent && !hasMoreRoom) return before;

    const capture: Capture = { pod, ofFailure, at: Date.now(), isDone: false, logs: before?.logs };
    this.#captures.set(pod.uid, capture);
    const limit = this.#limits[ofFailure ? "failures" : "successes"];
    void limit(() => Promise.race([this.#complete(capture, before), sleep(LONGEST_TURN, undefined, { ref: false })]));
    return capture;
  }

  /** Waits for these readings while nodes keep answering, and gives up on the rest. */
  async finish(captures: readonly Capture[]): Promise<void> {
    const began = Date.now();
    const giveUpAt = () => Math.min(began + LONGEST_WAIT, Math.max(began, this.#lastAnswerAt) + READ_TIMEOUT + SECOND);
    while (captures.some(({ isDone }) => !isDone) && Date.now() < giveUpAt()) await sleep(CHECK_MS);
    for (const capture of captures) if (!capture.isDone) Object.assign(capture, { isDone: true, missing: "NoAnswer" });
  }

  async #complete(capture: Capture, before: Capture | undefined): Promise<void> {
    const outcome = capture.isDone ? undefined : await this.#fetch(capture).catch((error) => this.#explain(error));
    // The reading before this one may have been the last to find the log.
    if (typeof outcome === "string" && before) await this.finish([before]);
    if (capture.isDone) return;
    capture.logs = typeof outcome === "object" ? outcome : before?.logs;
    capture.missing = typeof outcome === "string" ? outcome : undefined;
    capture.isDone = true;
  }

  #isSettled({ node, attempt }: PodView): boolean {
    const { metadata, spec, status } = this.run;
    return (
      metadata.deletionTimestamp !== undefined ||
      attempt !== spec.attempt ||
      (status?.attempt === attempt && isFinal(storedResults(status).get(node)))
    );
  }

  #explain(error: unknown): MissingOutput {
    const cause = causeOfMissingLog(error);
    if (cause === "NotPermitted") this.#forbiddenUntil = Date.now() + MINUTE;
    return cause;
  }

  #hold(log: Log, ofFailure: boolean): Log {
    const known = this.#texts.get(log.hash);
    if (known !== undefined) return { ...log, text: known };
    this.#texts.set(log.hash, log.text);
    const bytes = Buffer.byteLength(log.text);
    this.#held.all += bytes;
    if (ofFailure) this.#held.ofFailures += bytes;
    return log;
  }

  /** Containers that admission added are left out: their logs are not the task's. */
  async #fetch({ pod, ofFailure }: Capture): Promise<Log[] | MissingOutput> {
    if (Date.now() < this.#forbiddenUntil) return "NotPermitted";
    if (this.room(ofFailure) <= (ofFailure ? this.#held.ofFailures : this.#held.all)) return "OverBudget";
    const { spec } = this.run;
    const { initContainers = [], containers } = podSpecOf(spec);
    const ownNames = [...initContainers, ...containers].map(({ name }) => name);
    const options = { bytes: (spec.output ?? DEFAULT_OUTPUT).tailBytes, signal: AbortSignal.timeout(READ_TIMEOUT) };
    const logs: Log[] = [];
    for (const { name, started, running } of pod.state?.containers ?? []) {
      if (!started || !ownNames.includes(name)) continue;
      const tail = await readLogTail(this.client, pod, { container: name, ...options });
      this.#lastAnswerAt = Date.now();
      if (!tail) return "Gone";
      const cut = (tail.isCut && "TailBytes") || (running && "Running") || undefined;
      const main = name === containers[0]?.name || undefined;
      logs.push(
        this.#hold(
          { role: pod.role, container: name, main, hash: hashOfOutput(tail.text), cut, text: tail.text },
          ofFailure,
        ),
      );
    }
    return logs;
  }
}
