// A node's entry is written before its result is stored in status, and its pods are ended or freed only after that.
// So a stored result always has its entry, and a log is read before we do anything that could lose it.

import { setTimeout as sleep } from "node:timers/promises";
import type { ClusterJob } from "../../../api/cluster-job.js";
import { DEFAULT_OUTPUT } from "../../../api/fields/output.js";
import { type Client, hasCode, messageOf, type ReconcileContext } from "../../../kit/index.js";
import { MINUTE, SECOND } from "../../../time/instants.js";
import type { EndedNode } from "../../records/ended-nodes.js";
import { amend, hashOfOutput, keyOfEntry, tailOf, templateHash } from "../../records/entry.js";
import type { RunEvent } from "../../status/events.js";
import { cutMessage } from "../../status/messages.js";
import type { PodView } from "../../task/child-view.js";
import { type NewEntry, RecordBook } from "./book.js";
import { type Capture, type Log, OutputCollector, READ_TIMEOUT } from "./collector.js";

type RunContext = ReconcileContext<ClusterJob>;

// Status waits for logs while readings go on, but a cancel waits no longer than this however many are slow.
const LONGEST_WAIT = 20 * SECOND;
// In a busy run some log is always being read, so a report of progress cannot wait for a quiet moment.
const LONGEST_POSTPONEMENT = 2 * SECOND;
const CHECK_MS = 10;

// A record that cannot be written holds status back for this long. Then the run goes on, and we try beside it for a while.
const PATIENCE = 10 * SECOND;
const RETRY_AFTER = 10 * SECOND;
const GIVE_UP_AFTER = 10 * MINUTE;

/** tailBytes is for the whole node. What a short log leaves of its share goes to the longer ones. */
function shareTail(logs: readonly Log[], tailBytes: number): Log[] {
  const sized = logs.map((log) => ({ log, bytes: Buffer.byteLength(log.text) }));
  let room = tailBytes;
  for (const [index, each] of sized.toSorted((a, b) => a.bytes - b.bytes).entries()) {
    const share = Math.floor(room / (sized.length - index));
    room -= Math.min(each.bytes, share);
    if (each.bytes <= share) continue;
    const text = tailOf(Buffer.from(each.log.text), share);
    each.log = { ...each.log, text, hash: hashOfOutput(text), cut: "TailBytes" };
  }
  return sized.map(({ log }) => log);
}

function entryOf(
  { node, result, start, end }: EndedNode,
  captures: Capture[],
  { spec }: ClusterJob,
  template: string,
): NewEntry {
  const { state, reason, exitCode } = result;
  const read = shareTail(
    captures.flatMap(({ pod, logs }) => pod.state?.containers.flatMap(({ name }) => logs.get(name) ?? []) ?? []),
    (spec.output ?? DEFAULT_OUTPUT).tailBytes,
  );
  const logs = read.length > 0 ? read.map(({ text: _, ...log }) => log) : undefined;
  const lacking = captures.find(({ logs }) => logs.size === 0);
  const missing = lacking && (lacking.isDone ? lacking.missing : "NoAnswer");
  const message = cutMessage(result.message);
  return {
    entry: { node, attempt: spec.attempt, state, reason, exitCode, message, start, end, template, logs, missing },
    texts: new Map(read.map(({ hash, text }) => [hash, text])),
  };
}

/** A node's result may change while its first entry is still unwritten. */
function latestOfEach(entries: readonly NewEntry[]): NewEntry[] {
  const byKey = new Map<string, NewEntry>();
  for (const { entry, texts } of entries) {
    const earlier = byKey.get(keyOfEntry(entry));
    const kept = entry.logs || !earlier ? texts : earlier.texts;
    byKey.set(keyOfEntry(entry), { entry: amend(earlier?.entry, entry), texts: kept });
  }
  return [...byKey.values()];
}

/** Keeps the record of one run. */
export class Recorder {
  readonly outputs: OutputCollector;
  /** Dropped when the run has ended, since a controller holds a Recorder for every run that exists. */
  #book?: RecordBook;
  #unwritten: NewEntry[] = [];
  #unwrittenBytes = 0;
  #failure?: { since: number; lastAt: number };
  /** Since when the next status write has waited for logs. */
  #waitingSince?: number;

  constructor(
    private readonly client: Client,
    run: ClusterJob,
  ) {
    const room = (ofFailure: boolean): number => this.#openBook().room(ofFailure) - this.#unwrittenBytes;
    this.outputs = new OutputCollector(client, run, room);
  }

  /**
   * Begins to read these nodes' logs. True if status must not be written yet. Decide again then: a task that ends meanwhile
   * must keep its own result.
   */
  awaitsLogs(ended: readonly EndedNode[], actionsWait: boolean): boolean {
    this.#waitingSince = ended.length > 0 ? (this.#waitingSince ?? Date.now()) : undefined;
    const isReading = this.#isWorthWaitingFor(ended.flatMap((node) => this.#capturesOf(node)));
    return isReading && (actionsWait || Date.now() < (this.#waitingSince ?? 0) + LONGEST_POSTPONEMENT);
  }

  /** Call `awaitsLogs` first. If this rejects, do not store these results. */
  async record(run: ClusterJob, ended: readonly EndedNode[], context: RunContext): Promise<void> {
    if (ended.length === 0) return;
    const captures = ended.map((node) => this.#capturesOf(node));
    while (this.#isWorthWaitingFor(captures.flat())) await sleep(CHECK_MS);
    this.#waitingSince = undefined;
    this.outputs.handOver(captures.flat());
    const template = templateHash(run.spec);
    await this.#write(
      run,
      ended.map((node, index) => entryOf(node, captures[index] ?? [], run, template)),
      context,
    );
  }

  /** Tries again what could not be written. Resolves with the time to call it again. */
  async catchUp(run: ClusterJob, hasEnded: boolean, context: RunContext): Promise<number> {
    if (this.#failure && hasEnded && Date.now() >= this.#failure.since + GIVE_UP_AFTER) this.#holdBack([]);
    const dueAt = (): number => (this.#unwritten.length > 0 ? (this.#failure?.lastAt ?? 0) + RETRY_AFTER : Infinity);
    if (Date.now() >= dueAt()) await this.#write(run, [], context);
    if (hasEnded && this.#unwritten.length === 0) this.#book = undefined;
    return dueAt();
  }

  #openBook(): RecordBook {
    this.#book ??= new RecordBook(this.client);
    return this.#book;
  }

  #capturesOf({ pods, result }: EndedNode): Capture[] {
    const ofFailure = result.state !== "Succeeded";
    const notBefore = (this.#waitingSince ?? Date.now()) - SECOND;
    const afterCrash = (pod: PodView): boolean => result.reason === "TaskFailed" && !pod.end && pod.restarts > 0;
    return pods.flatMap((pod) => this.outputs.read(pod, { ofFailure, afterCrash: afterCrash(pod), notBefore }) ?? []);
  }

  #isWorthWaitingFor(captures: readonly Capture[]): boolean {
    const since = this.#waitingSince ?? 0;
    const silenceEnd = Math.max(since, this.outputs.lastProgressAt) + READ_TIMEOUT + SECOND;
    return Date.now() < Math.min(since + LONGEST_WAIT, silenceEnd) && captures.some(({ isDone }) => !isDone);
  }

  #holdBack(entries: NewEntry[]): void {
    const distinct = new Map(entries.flatMap(({ texts }) => [...texts]));
    this.#unwritten = entries;
    this.#unwrittenBytes = [...distinct.values()].reduce((sum, text) => sum + Buffer.byteLength(text), 0);
    if (entries.length === 0) this.#failure = undefined;
  }

  async #write(run: ClusterJob, entries: NewEntry[], { record }: RunContext): Promise<void> {
    const all = latestOfEach([...this.#unwritten, ...entries]);
    try {
      await this.#openBook().add(run, all);
      this.#holdBack([]);
    } catch (error) {
      this.#failure = { since: this.#failure?.since ?? Date.now(), lastAt: Date.now() };
      const isRefusal = hasCode(error, 400, 403, 404, 413, 422) || this.#unwritten.length > 0;
      if (!isRefusal && Date.now() < this.#failure.since + PATIENCE) throw error;
      this.#holdBack(all);
      const message = `Cannot write the run's record: ${messageOf(error)}`;
      record({ type: "Warning", reason: "RecordFailed", message } satisfies RunEvent);
    }
  }
}
