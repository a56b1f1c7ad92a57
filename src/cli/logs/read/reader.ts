import { setMaxListeners } from "node:events";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { type Client, isForbidden, isOutcomeUnknown } from "../../../kit/index.js";
import { isFinal } from "../../../run/status/results.js";
import { GONE, Loss, lossFrom, NO_ADDRESS, NOT_STARTED, STILL_RUNNING } from "./loss.js";
import { type ReadOptions, readPodLog } from "./pod-log.js";
import { recordedOutput } from "./recorded.js";
import type { Task, Tasks } from "./selection.js";
import { findSources, type LogName, type LogSource, type NodePod } from "./sources.js";

const CONCURRENT_LOGS = 16;
// Following a log keeps a connection open until its task ends. Logs over the limit wait, and are then read in full.
const CONCURRENT_FOLLOWS = 64;
// A download that is quiet for this long lets the next one start.
const QUIET_MS = 1000;
const SHORTEST_PAUSE_MS = 500;
const LONGEST_OUTAGE_MS = 120_000;

/** Takes one container's log, and says where it has put it. */
export type Sink<T> = (name: LogName, log: Readable) => Promise<T>;

export interface NodeOutput<T> {
  node: string;
  attempt: number;
  parts: (LogName & { stored: T })[];
  /** Absent if the output is whole. */
  loss?: Loss;
}

/** Without `part`, nothing of the log was read. */
interface Copy<T> {
  part?: NodeOutput<T>["parts"][number];
  loss?: Loss;
}

/** Repeats a read while the API server is away. */
export async function retryDuringOutage<T>(read: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (let tries = 0, began = Date.now(); ; tries++) {
    try {
      return await read();
    } catch (error) {
      // An API server that has just restarted refuses requests until it has loaded the roles.
      const isOutage = isOutcomeUnknown(error) || (tries > 0 && isForbidden(error));
      if (!isOutage || Date.now() > began + LONGEST_OUTAGE_MS) throw error;
      await sleep(SHORTEST_PAUSE_MS, undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }
}

/** Pauses in proportion to the time that a poll took, so that a large run does not overload the API server. */
export function pauseAfter(began: number, signal: AbortSignal): Promise<void> {
  return sleep(Math.max(SHORTEST_PAUSE_MS, 3 * (Date.now() - began)), undefined, { signal }).catch(() => {});
}

/** Gives nodes' output to a sink: from the pod while it is there, and from the record otherwise. Close it after use. */
export class OutputReader<T> {
  readonly #limit = pLimit(CONCURRENT_LOGS);
  readonly #closed = new AbortController();
  readonly #finishing = new AbortController();
  readonly #signal: AbortSignal;
  /** By the key of the source. */
  readonly #copies = new Map<string, Promise<Copy<T>>>();
  /** By node. A NodeSetup's node can go on to another run. */
  readonly #outputs = new Map<string, { runUid: string; output: Promise<NodeOutput<T>> }>();
  /** The followed sources, by key. */
  readonly #followed = new Map<string, { node: string; state: "running" | "ended" | "abandoned" }>();
  /** By node, what it had when it was last seen running. */
  readonly #seen = new Map<string, { runUid: string; sources: LogSource[] }>();
  #tasks: Tasks = new Map();
  #polling?: Promise<void>;

  constructor(
    private readonly client: Client,
    signal: AbortSignal,
    private readonly sink: Sink<T>,
    /** Called as each node's output is in the sink. */
    private readonly onOutput?: (output: NodeOutput<T>) => Promise<void>,
  ) {
    this.#signal = AbortSignal.any([signal, this.#closed.signal]);
    setMaxListeners(0, this.#signal);
  }

  /** Follows these nodes in the background. Call it with each version of a run that is under way. */
  follow(tasks: Tasks): void {
    this.#tasks = tasks;
    this.#polling ??= this.#poll();
  }

  /** Stops following, and reads what is left. Yields in the order of `tasks`. */
  async *finish(tasks: Tasks): AsyncGenerator<NodeOutput<T>> {
    this.#finishing.abort();
    await this.#polling;
    const look = () => this.#look(tasks, true);
    await (this.#polling ? retryDuringOutage(look, this.#signal) : look());
    for (const node of tasks.keys()) {
      const output = await this.#outputs.get(node)?.output;
      this.#signal.throwIfAborted();
      if (output) yield output;
    }
    await Promise.all(this.#copies.values());
  }

  /** Resolves once nothing more goes to the sink. */
  async close(): Promise<void> {
    this.#closed.abort();
    await this.#polling;
    await Promise.all([...this.#copies.values(), ...[...this.#outputs.values()].map(({ output }) => output)]);
  }

  async #poll(): Promise<void> {
    const until = AbortSignal.any([this.#signal, this.#finishing.signal]);
    while (!until.aborted) {
      const began = Date.now();
      // If the pods cannot be listed now, a later look finds these nodes. `finish` reports an error that lasts.
      await this.#look(this.#tasks, false).catch(() => {});
      await pauseAfter(began, until);
    }
  }

  async #look(tasks: Tasks, isLast: boolean): Promise<void> {
    const open = new Map([...tasks].filter(([node, { run }]) => this.#outputs.get(node)?.runUid !== run.metadata.uid));
    const pods = await findSources(this.client, open, this.#signal);
    for (const [key, followed] of this.#followed) {
      const task = open.get(followed.node);
      if (followed.state !== "running") continue;
      if (!pods.get(followed.node)?.sources.some((each) => each.key === key && each.running)) followed.state = "ended";
      else if (isLast || isFinal(task?.result)) followed.state = "abandoned";
    }
    for (const [node, task] of open) {
      const pod = pods.get(node);
      if (isLast || isFinal(task.result)) {
        this.#outputs.set(node, { runUid: task.run.metadata.uid, output: this.#outputOf(node, task, pod) });
        continue;
      }
      if (pod) this.#seen.set(node, { runUid: task.run.metadata.uid, sources: pod.sources });
      for (const source of pod?.sources ?? []) {
        if (!source.running || this.#followed.size < CONCURRENT_FOLLOWS) void this.#copyOnce(source, source.running);
      }
    }
  }

  async #outputOf(node: string, task: Task, pod: NodePod | undefined): Promise<NodeOutput<T>> {
    const read = () => recordedOutput(this.client, node, task);
    let record = pod?.mayBeEarlier ? await read() : undefined;
    const isEarlier =
      pod &&
      record?.entry &&
      (record.entry.attempt > pod.attempt || (pod.mayBeEarlier === "try" && record.logs.some(({ ofTask }) => ofTask)));
    const sources = isEarlier ? [] : (pod?.sources ?? []);
    // The pod may have gone while we followed it.
    const seen = this.#seen.get(node);
    const wanted = !pod && seen?.runUid === task.run.metadata.uid ? seen.sources : sources;
    const copies = await Promise.all(wanted.map((source) => this.#copyOnce(source, false)));
    const byName = new Map(wanted.map((source, index) => [idOf(source), copies[index] ?? {}]));

    const hasOwnPod = wanted.some(({ isVerify }) => !isVerify);
    let lack: Loss | undefined;
    if (!hasOwnPod || copies.some(({ part }) => !part)) {
      record ??= await read();
      for (const { text, loss, ofTask: _, ...name } of record.logs) {
        const known = byName.get(idOf(name));
        if (known?.part) continue;
        const copy = await this.#limit(() => this.#store(name, [Buffer.from(text)]));
        // Another try may get from the pod what the record has left out.
        const isWorthRetrying = loss && known?.loss?.kind === "failure";
        byName.set(idOf(name), { ...copy, loss: copy.loss ?? (isWorthRetrying ? known.loss : loss) });
      }
      if (!hasOwnPod && (record.lack || !record.logs.some(({ isVerify }) => !isVerify))) {
        const hasNotStarted = pod?.sources.length === 0 && !isEarlier;
        lack = hasNotStarted || record.nothingRan || (!pod && !isFinal(task.result)) ? NOT_STARTED : GONE;
      }
    }

    const all = [...byName.values()];
    const losses = [lack, ...all.map((copy) => copy.loss)];
    let loss = losses.find((each) => each?.kind === "failure") ?? losses.find(Boolean);
    if (loss && record?.lack && loss !== NO_ADDRESS && loss !== NOT_STARTED) {
      loss = new Loss(`${loss.message}; ${record.lack}`, loss.kind);
    }
    const parts = all.flatMap(({ part }) => part ?? []).sort((a, b) => Number(a.isVerify) - Number(b.isVerify));
    const attempt = (isEarlier ? undefined : pod?.attempt) ?? record?.entry?.attempt ?? task.attempt;
    const output = { node, attempt: attempt ?? task.run.spec.attempt, parts, loss };
    return (this.onOutput?.(output) ?? Promise.resolve()).then(
      () => output,
      (error) => ({ ...output, parts: [], loss: lossFrom(error) }),
    );
  }

  #copyOnce(source: LogSource, follow: boolean): Promise<Copy<T>> {
    const copy = this.#copies.get(source.key) ?? (follow ? this.#copyLive(source) : this.#copyInTurn(source));
    this.#copies.set(source.key, copy);
    return copy;
  }

  async #copyLive(source: LogSource): Promise<Copy<T>> {
    this.#followed.set(source.key, { node: source.node, state: "running" });
    const copy = await this.#copy(
      source,
      () => {},
      () => this.#followed.get(source.key)?.state ?? "ended",
    );
    this.#followed.delete(source.key);
    return copy;
  }

  #copyInTurn(source: LogSource): Promise<Copy<T>> {
    return new Promise((resolve) => {
      const start = (letNextStart: (value?: unknown) => void) => {
        const quiet = setTimeout(letNextStart, QUIET_MS);
        void this.#copy(source, () => quiet.refresh()).then((copy) => {
          clearTimeout(quiet);
          letNextStart();
          resolve(copy);
        });
      };
      void this.#limit(() => new Promise(start));
    });
  }

  async #copy(source: LogSource, onChunk: () => void, state?: ReadOptions["state"]): Promise<Copy<T>> {
    const log = readPodLog(this.client, source, { signal: this.#signal, state });
    let loss: Loss | undefined;
    let isEmpty = true;
    async function* untilLoss(): AsyncGenerator<Buffer> {
      try {
        for (let next = await log.next(); ; next = await log.next()) {
          // A sidecar may well run on after the task.
          if (next.done && next.value && source.main) loss = STILL_RUNNING;
          if (next.done) return;
          isEmpty = false;
          onChunk();
          yield next.value;
        }
      } catch (error) {
        loss = lossFrom(error);
      } finally {
        await log.return(false);
      }
    }
    const copy = await this.#store(source, untilLoss());
    return { part: loss && isEmpty ? undefined : copy.part, loss: copy.loss ?? loss };
  }

  async #store({ node, container, main, isVerify }: LogName, log: AsyncIterable<Buffer> | Buffer[]): Promise<Copy<T>> {
    const name = { node, container, main, isVerify };
    try {
      this.#signal.throwIfAborted();
      return { part: { ...name, stored: await this.sink(name, Readable.from(log, { objectMode: false })) } };
    } catch (error) {
      return { loss: lossFrom(error) };
    }
  }
}

const idOf = ({ container, isVerify }: LogName): string => `${isVerify} ${container}`;
