import { setMaxListeners } from "node:events";
import { mkdirSync, mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { PodSpec } from "../../api/fields/template-parts.js";
import { RUN_LABEL } from "../../api/names.js";
import { Informer } from "../../kit/cache/informer.js";
import { type Client, defineSource, messageOf, Pod, type Stored, UserError } from "../../kit/index.js";
import { listNames } from "../../run/status/messages.js";
import { nodesIn, readResults } from "../../run/status/results.js";
import { runLabelValue } from "../../run/task/child-identity.js";
import { belongsTo, viewPod } from "../../run/task/child-view.js";
import { plannedNodes } from "../lookup/runs.js";
import { fetchedPathsOf, localPathOf } from "../task/fetch-step.js";
import { splitHostPrefix } from "../task/host.js";
import { warn } from "../view/warnings.js";
import { plural } from "../view/wording.js";
import { EARLIER, OutputFolder } from "./node-folder.js";
import { type FetchSource, type Outcome, PodFetcher } from "./pod-fetcher.js";

const MOST_LINES = 10;
const RELIST_MS = 5000;

/** `key` differs for each start of the container. */
type Running = FetchSource & { key: string };

/** Collects the files of one run's tasks, as each task's command ends. */
export class RunFetcher {
  readonly #paths: string[];
  readonly #container: string;
  readonly #output: OutputFolder;
  readonly #partial: string;
  readonly #podFetcher: PodFetcher;
  readonly #closed = new AbortController();
  /** By key. */
  readonly #running = new Map<string, AbortController>();
  readonly #pending = new Set<Promise<void>>();
  /** By node, for its latest try. */
  readonly #outcomes = new Map<string, Outcome>();
  readonly #cleared = new Set<string>();
  /** By node, or under "" for them all. */
  readonly #obstacles = new Map<string, string>();
  readonly #notes: string[] = [];
  #noteCount = 0;
  #hasWarned = false;
  /** The nodes that had succeeded when we first saw the run. Their files are left as they are. */
  #doneBefore?: Set<string>;

  constructor(
    private readonly client: Client,
    pod: PodSpec,
    directory: string,
    signal: AbortSignal,
  ) {
    // A folder goes before the paths in it, which it would replace.
    this.#paths = fetchedPathsOf(pod).toSorted((a, b) => localPathOf(a).length - localPathOf(b).length);
    this.#container = pod.containers[0]?.name ?? "";
    this.#output = new OutputFolder(directory);
    try {
      mkdirSync(directory, { recursive: true });
      this.#partial = mkdtempSync(join(directory, ".partial-"));
    } catch (error) {
      throw new UserError(`Cannot write to ${directory}: ${messageOf(error)}\nChoose another --output-dir.`);
    }
    this.#podFetcher = new PodFetcher({
      client,
      paths: this.#paths,
      prefix: splitHostPrefix(pod.containers[0]?.command).prefix,
      output: this.#output,
      partial: this.#partial,
      onNote: (text) => this.#note(text),
      onObstacle: (node, text) => (text ? this.#obstruct(node, text) : this.#obstacles.delete(node)),
    });
    signal.addEventListener("abort", () => this.#stop());
  }

  /** Call it with each version of the run. */
  follow(run: ClusterJob): void {
    if (!this.#doneBefore) this.#track(this.#watch(run));
    this.#doneBefore ??= new Set(succeededNodes(run));
    // Here, and not only when a pod starts, because some nodes never get one.
    for (const node of plannedNodes(run)) {
      if (!this.#cleared.has(node) && !this.#doneBefore.has(node)) this.#clear(node);
    }
  }

  /** Only the first is printed at once, since the others mostly have the same cause. */
  #obstruct(key: string, text: string): void {
    if (!this.#hasWarned) warn(`${text} (trying again)`);
    this.#hasWarned = true;
    this.#obstacles.set(key, text);
  }

  /** Says what has been fetched. Resolves to false if something that should be in the folder is not. */
  async finish(run: ClusterJob): Promise<boolean> {
    await this.close();
    const isWhole = (node: string) => this.#outcomes.get(node)?.arrived === this.#paths.length;
    const whole = [...this.#outcomes.keys()].filter(isWhole);
    console.error(
      `Fetched ${plural(this.#paths.length, "path")} from ${plural(whole.length, "node")} into ${this.#output.root}`,
    );
    for (const [node, { problems }] of this.#outcomes)
      for (const problem of problems) this.#note(`${node}: ${problem}`);
    for (const note of this.#notes) warn(note);
    if (this.#noteCount > MOST_LINES) warn(`There are ${this.#noteCount - MOST_LINES} more such warnings.`);
    if (this.#output.hasEarlier) {
      warn(`Files of an earlier fetch that were not replaced are now in ${join(this.#output.root, EARLIER)}`);
    }
    const absent = succeededNodes(run).filter((node) => this.#cleared.has(node) && !isWhole(node));
    if (absent.length > 0) {
      console.error(`error: The task succeeded on ${listNames(absent)}, but its files did not arrive here.`);
    }
    return absent.length === 0;
  }

  /** Always call it, to end transfers and remove partial files. */
  async close(): Promise<void> {
    this.#stop();
    await Promise.all(this.#pending);
    await rm(this.#partial, { recursive: true, force: true });
  }

  #stop(): void {
    this.#closed.abort();
    for (const running of this.#running.values()) running.abort();
  }

  async #watch(run: ClusterJob): Promise<void> {
    const { signal } = this.#closed;
    const source = defineSource(Pod, {
      namespace: run.metadata.namespace,
      labelSelector: `${RUN_LABEL}=${runLabelValue(run.metadata.name)}`,
      project: (pod) => runningTask(pod, run, this.#container),
    });
    const informer = new Informer(this.client, source);
    informer.onChange((next, previous) => {
      if (next?.key === previous?.key) return;
      if (previous) this.#end(previous);
      if (next && !signal.aborted) this.#begin(next);
    });
    for (;;) {
      try {
        await informer.start(signal);
        this.#obstacles.delete("");
        return;
      } catch (error) {
        this.#obstruct("", `Cannot list the pods to fetch from: ${messageOf(error)}`);
        await sleep(RELIST_MS, undefined, { signal });
      }
    }
  }

  #begin(task: Running): void {
    const running = new AbortController();
    setMaxListeners(0, running.signal);
    this.#running.set(task.key, running);
    const outcome: Outcome = { arrived: 0, problems: [] };
    this.#outcomes.set(task.node, outcome);
    this.#clear(task.node);
    this.#track(this.#podFetcher.collect(task, outcome, running.signal));
  }

  #end({ key, node }: Running): void {
    this.#running.get(key)?.abort();
    this.#running.delete(key);
    const obstacle = this.#obstacles.get(node);
    if (obstacle) this.#note(obstacle);
    this.#obstacles.delete(node);
  }

  #clear(node: string): void {
    this.#cleared.add(node);
    try {
      for (const path of this.#paths) this.#output.setAside(`${node}/${localPathOf(path)}`);
    } catch (error) {
      this.#note(`${node}: Cannot move the files of an earlier fetch: ${messageOf(error)}`);
    }
  }

  /** `work` rejects only when it is aborted. */
  #track(work: Promise<void>): void {
    const settled: Promise<void> = work.catch(() => {}).finally(() => this.#pending.delete(settled));
    this.#pending.add(settled);
  }

  #note(text: string): void {
    if (++this.#noteCount <= MOST_LINES) this.#notes.push(text);
  }
}

const succeededNodes = (run: ClusterJob): string[] => nodesIn(readResults(run.status?.results), "Succeeded");

/** Undefined unless the pod is a task of this run, on its own node, whose container is running. */
function runningTask(pod: Stored<Pod>, run: ClusterJob, container: string): Running | undefined {
  const view = viewPod(pod, 0);
  const { node, name, namespace, uid } = view;
  // The API server has checked nodeName, so it is also safe as the name of a folder.
  if (!belongsTo(view, run) || view.role !== "task" || node !== pod.spec?.nodeName) return undefined;
  const status = pod.status?.containerStatuses?.find((each) => each.name === container);
  if (!status?.state?.running || view.finished) return undefined;
  return { key: `${uid} ${status.restartCount}`, node, pod: { name, namespace }, container };
}
