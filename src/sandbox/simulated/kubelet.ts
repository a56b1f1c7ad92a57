import pLimit from "p-limit";
import { Informer } from "../../kit/cache/informer.js";
import { defineSource } from "../../kit/cache/source.js";
import type { Client } from "../../kit/client/client.js";
import { Pod } from "../../kit/core/builtins.js";
import { BoundPod, type Machine } from "./bound-pod.js";
import { PodLifecycle } from "./pod-lifecycle.js";
import { type PodView, viewOf } from "./pod-view.js";
import type { Execution, Scripts } from "./scripts.js";

const CONCURRENT_REQUESTS = 16;

const boundPods = defineSource(Pod, { fieldSelector: "spec.nodeName!=", project: viewOf });

/**
 * Acts as the kubelet of all simulated nodes, with one watch. Each pod UID gets one lifecycle, so no pod runs twice.
 */
export class Kubelet {
  readonly scripts: Scripts = {
    task: new Map(),
    start: new Map(),
    stop: new Map(),
    logs: new Map(),
    containers: new Map(),
  };
  readonly executions: Execution[] = [];
  /** How many milliseconds each node's clock is ahead. */
  readonly clockOffsets = new Map<string, number>();
  readonly #machines = new Map<string, Machine>();
  /** By UID. A pod that is gone from the API stays here until its node has stopped it. */
  readonly #pods = new Map<string, { pod: BoundPod; done: Promise<void> }>();
  readonly #limit = pLimit(CONCURRENT_REQUESTS);
  readonly #stopping = new AbortController();
  readonly #client: Client;

  constructor(client: Client) {
    this.#client = client;
  }

  start(): Promise<void> {
    const informer = new Informer(this.#client, boundPods, { backoff: { firstMs: 100, longestMs: 1000 } });
    informer.onChange((next, previous) => {
      if (previous) this.#pods.get(previous.uid)?.pod.update(next);
      else if (next) this.#admit(next);
    });
    return informer.start(this.#stopping.signal);
  }

  hasNode(name: string): boolean {
    return this.#machines.has(name);
  }

  /** Undefined once the node has removed the pod, even if a finalizer keeps it in the API. */
  findPod(namespace: string, name: string): BoundPod | undefined {
    for (const { pod } of this.#pods.values())
      if (pod.view.name === name && pod.view.namespace === namespace && !pod.gone) return pod;
    return undefined;
  }

  timeOn(node: string): number {
    return Date.now() + (this.clockOffsets.get(node) ?? 0);
  }

  setNode(name: string, ready: boolean): void {
    this.#machines.set(name, Object.assign(this.#machines.get(name) ?? {}, { ready }));
    this.#wakePodsOn(name);
  }

  removeNode(name: string): void {
    this.#machines.delete(name);
    this.#wakePodsOn(name);
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    const pods = [...this.#pods.values()];
    for (const { pod } of pods) pod.wake();
    await Promise.all(pods.map(({ done }) => done));
  }

  #admit(view: PodView): void {
    const { signal } = this.#stopping;
    const machine = () => this.#machines.get(view.node);
    const nodeTime = () => this.timeOn(view.node);
    const pod = new BoundPod(view, { client: this.#client, limit: this.#limit, signal, machine, nodeTime });
    const done = new PodLifecycle(pod, this.scripts, this.executions)
      .run()
      .catch((error) => {
        if (!signal.aborted) process.emitWarning(`Simulated pod ${view.namespace}/${view.name} is stuck: ${error}`);
      })
      .finally(() => this.#pods.delete(view.uid));
    this.#pods.set(view.uid, { pod, done });
  }

  #wakePodsOn(node: string): void {
    for (const { pod } of this.#pods.values()) if (pod.view.node === node) pod.wake();
  }
}
