import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { ClusterJob } from "../../../api/cluster-job.js";
import { DEFAULT_OUTPUT } from "../../../api/fields/output.js";
import { podSpecOf } from "../../../api/fields/template-parts.js";
import { type Client, hasCode, messageOf } from "../../../kit/index.js";
import { MINUTE, SECOND } from "../../../time/instants.js";
import { hashOfOutput, type MissingOutput, type StoredLog } from "../../records/entry.js";
import { isFinal, storedResults } from "../../status/results.js";
import { byAge } from "../../task/child-identity.js";
import { belongsTo, type PodView } from "../../task/child-view.js";
import type { ContainerState } from "../../task/pod-state.js";
import { causeOfMissingLog, readLogTail } from "./log-tail.js";

export type Log = StoredLog & { text: string };

/** The latest reading of the logs of a node's task, check or verify. */
export interface Capture {
  pod: PodView;
  ofFailure: boolean;
  /** The pod has failed by restarting too often, so the log that matters is that of the start before. */
  afterCrash?: boolean;
  at: number;
  isDone: boolean;
  /** By container. A new reading of the same pod replaces only those that it finds. */
  logs: Map<string, Log>;
  missing?: MissingOutput;
}

interface HeldText {
  text: string;
  users: number;
  ofFailure: boolean;
  /** How much of the record's room it will take. That is 0 once the record has it. */
  bytes: number;
}

const CONCURRENT_READS = 16;
// A slow reading goes on, but gives up its place, so that nodes that answer do not queue behind those that do not.
const LONGEST_TURN = SECOND;
export const READ_TIMEOUT = 4 * SECOND;

/** Reads the logs of one run's pods in the background, and holds them until they are in its record. */
export class OutputCollector {
  /** When a node was last asked for a log, or answered. */
  lastProgressAt = 0;
  /** By role and node. */
  readonly #captures = new Map<string, Capture>();
  /** By hash, so that equal outputs are held once. */
  readonly #texts = new Map<string, HeldText>();
  readonly #held = { all: 0, ofFailures: 0 };
  // A failure's log may be about to vanish, so it does not queue behind those of successes.
  readonly #limits = { failures: pLimit(CONCURRENT_READS), successes: pLimit(CONCURRENT_READS) };
  #forbiddenUntil = 0;

  constructor(
    private readonly client: Client,
    private run: ClusterJob,
    /** How many more bytes of output the record has room for. */
    private readonly room: (ofFailure: boolean) => number,
  ) {}

  /** Forgets the logs of the nodes whose result this version of the run has stored. */
  update(run: ClusterJob): void {
    if (run === this.run) return;
    this.run = run;
    for (const [key, { pod }] of this.#captures) if (this.#isSettled(pod)) this.#forget(key);
  }

  /** Reads a log ahead of the node's result: when the task has ended, or its pod is about to go and take the log along. */
  readEarly(pod: PodView): void {
    const isGoing = pod.deleteBy !== undefined || !pod.end;
    const matters = pod.role === "task" || ((pod.role === "check" || pod.role === "verify") && isGoing);
    if (!matters || !pod.started || !belongsTo(pod, this.run) || this.#isSettled(pod)) return;
    const known = this.#captures.get(`${pod.role} ${pod.node}`);
    if (known && byAge(pod, known.pod) < 0) return;
    // After a reboot that never ends, it is too late to ask the node.
    const mayYetFail = isGoing || this.run.spec.maintenance?.awaitReboot !== undefined;
    this.read(pod, { ofFailure: !pod.end?.succeeded || mayYetFail, notBefore: Date.now() - SECOND });
  }

  /**
   * Begins a reading, unless there is one that is complete or began after `notBefore`. Undefined if `output.keep` does not
   * ask for it.
   */
  read(pod: PodView, wish: Pick<Capture, "ofFailure" | "afterCrash"> & { notBefore: number }): Capture | undefined {
    const { ofFailure, afterCrash, notBefore } = wish;
    const { keep } = this.run.spec.output ?? DEFAULT_OUTPUT;
    if (keep === "None" || (keep === "Failed" && !ofFailure)) return undefined;
    const key = `${pod.role} ${pod.node}`;
    if (this.#captures.get(key)?.pod.uid !== pod.uid) this.#forget(key);
    const before = this.#captures.get(key);
    // A deleted pod that only status remembers has no state.
    if (!pod.state) return before ?? { pod, ofFailure, at: 0, isDone: true, logs: new Map(), missing: "Gone" };
    if (before && !(afterCrash && !before.afterCrash)) {
      const isComplete = before.pod.end && before.missing !== "NoAnswer";
      const isRecent = before.at >= notBefore && (before.pod.end || !pod.end);
      const hasMoreRoom = before.missing === "OverBudget" && ofFailure && !before.ofFailure;
      if ((isComplete || isRecent) && !hasMoreRoom) return before;
    }

    const capture: Capture = {
      pod,
      ofFailure,
      afterCrash,
      at: Date.now(),
      isDone: false,
      logs: before?.logs ?? new Map(),
    };
    this.#captures.set(key, capture);
    const complete = async (): Promise<void> => {
      if (this.#captures.get(key) === capture) await this.#fetch(key, capture);
      capture.isDone = true;
    };
    const limit = this.#limits[ofFailure ? "failures" : "successes"];
    void limit(() => Promise.race([complete(), sleep(LONGEST_TURN, undefined, { ref: false })]));
    return capture;
  }

  /** Call it when these logs go to the record, which from then on counts those that fit. All are held until status is stored. */
  handOver(captures: readonly Capture[]): void {
    const room = { all: this.room(false), ofFailures: this.room(true) };
    for (const { hash } of captures.flatMap(({ logs }) => [...logs.values()])) {
      const held = this.#texts.get(hash);
      if (!held || held.bytes > room[held.ofFailure ? "ofFailures" : "all"]) continue;
      room.all -= held.bytes;
      if (held.ofFailure) room.ofFailures -= held.bytes;
      this.#setBytes(held, 0);
    }
  }

  #isSettled({ node, attempt }: PodView): boolean {
    const { metadata, spec, status } = this.run;
    if (metadata.deletionTimestamp !== undefined || attempt !== spec.attempt) return true;
    return status?.attempt === attempt && isFinal(storedResults(status).get(node));
  }

  #forget(key: string): void {
    for (const log of this.#captures.get(key)?.logs.values() ?? []) this.#count(log, -1);
    this.#captures.delete(key);
  }

  /** Notes one user more or fewer of a text, and returns the copy to share. */
  #count({ hash, text }: Log, change: 1 | -1, ofFailure = false): string {
    const held = this.#texts.get(hash) ?? { text, users: 0, ofFailure, bytes: 0 };
    if (held.users === 0) this.#setBytes(held, Buffer.byteLength(text));
    held.users += change;
    if (held.users === 0) this.#texts.delete(hash);
    else this.#texts.set(hash, held);
    if (held.users === 0) this.#setBytes(held, 0);
    return held.text;
  }

  #setBytes(held: HeldText, bytes: number): void {
    this.#held.all += bytes - held.bytes;
    if (held.ofFailure) this.#held.ofFailures += bytes - held.bytes;
    held.bytes = bytes;
  }

  /** Never rejects. Containers that admission added are left out: their logs are not the task's. */
  async #fetch(key: string, capture: Capture): Promise<void> {
    const { pod, ofFailure, logs } = capture;
    const { initContainers = [], containers } = podSpecOf(this.run.spec);
    const ownNames = [...initContainers, ...containers].map(({ name }) => name);
    const own = pod.state?.containers.filter(({ name, started }) => started && ownNames.includes(name)) ?? [];
    if (Date.now() < this.#forbiddenUntil) capture.missing = "NotPermitted";
    else if (this.room(ofFailure) <= this.#held[ofFailure ? "ofFailures" : "all"]) capture.missing = "OverBudget";
    if (capture.missing) return;

    const found = await Promise.all(own.map((container) => this.#readContainer(container, capture)));
    if (this.#captures.get(key)?.logs !== logs) return;
    for (const log of found) {
      if (typeof log === "string") {
        capture.missing = log;
        continue;
      }
      const earlier = logs.get(log.container);
      // A log is empty after the kubelet has rotated it. And a reading from before the container's end may arrive last.
      if (earlier && (log.text === "" || this.#captures.get(key) !== capture)) continue;
      if (earlier) this.#count(earlier, -1);
      logs.set(log.container, { ...log, text: this.#count(log, 1, ofFailure) });
    }
  }

  async #readContainer(
    { name, running, restarts }: ContainerState,
    { pod, afterCrash }: Capture,
  ): Promise<Log | MissingOutput> {
    const { spec } = this.run;
    const previous = (afterCrash && running && restarts > 0) || undefined;
    const { tailBytes: bytes } = spec.output ?? DEFAULT_OUTPUT;
    this.lastProgressAt = Date.now();
    try {
      const tail = await readLogTail(this.client, pod, {
        container: name,
        previous,
        bytes,
        signal: AbortSignal.timeout(READ_TIMEOUT),
      });
      this.lastProgressAt = Date.now();
      if (!tail) return "Gone";
      const cut = (tail.isCut && "TailBytes") || (running && !previous && "Running") || undefined;
      const main = name === podSpecOf(spec).containers[0]?.name || undefined;
      return { role: pod.role, container: name, main, hash: hashOfOutput(tail.text), cut, text: tail.text };
    } catch (error) {
      // One kubelet may refuse too, which says nothing about the others.
      if (hasCode(error, 403) && messageOf(error).includes("pods/log")) this.#forbiddenUntil = Date.now() + MINUTE;
      return causeOfMissingLog(error);
    }
  }
}
