import type { Pod } from "../../kit/core/builtins.js";
import type { Stored } from "../../kit/core/kind.js";
import type { BoundPod } from "./bound-pod.js";
import { type ContainerState, running, terminated } from "./pod-status.js";
import { type Outcome, outcomeOf, type TaskScript } from "./scripts.js";

/** The containers of one pod that have a script of their own, such as a mesh's proxy. None of them is restarted. */
export class OtherContainers {
  /** Whether one has started or ended since the last `report`. */
  changed = false;
  readonly #pod: BoundPod;
  readonly #scripts: ReadonlyMap<string, TaskScript>;
  readonly #states = new Map<string, ContainerState>();
  readonly #stoppers = new Map<string, (outcome: Outcome) => void>();

  constructor(pod: BoundPod, scripts: ReadonlyMap<string, TaskScript> = new Map()) {
    this.#pod = pod;
    this.#scripts = scripts;
  }

  get anyRunning(): boolean {
    return this.#stoppers.size > 0;
  }

  get anyFailed(): boolean {
    return [...this.#states.values()].some((state) => state.terminated?.exitCode);
  }

  has(name: string): boolean {
    return this.#scripts.has(name);
  }

  /** Does nothing for a container that has no script, or has started before. */
  start(name: string, object: Stored<Pod>): void {
    const script = this.#scripts.get(name);
    if (!script || this.#states.has(name)) return;
    const startedAt = this.#pod.nodeTime();
    const log = this.#pod.openLog(name);
    const stopping = new AbortController();
    const end = (outcome: Outcome): void => {
      if (!this.#stoppers.delete(name)) return;
      log.end(outcome.log, this.#pod.nodeTime());
      this.#states.set(name, terminated(outcome, startedAt, this.#pod.nodeTime()));
      this.changed = true;
      stopping.abort();
      this.#pod.wake();
    };
    this.#states.set(name, running(startedAt));
    this.#stoppers.set(name, end);
    this.changed = true;
    void outcomeOf(() => script(object, stopping.signal)).then(end);
  }

  stopAll(outcome: Outcome): void {
    for (const stop of this.#stoppers.values()) stop(outcome);
  }

  /** The state of each one that has started. */
  report(): ReadonlyMap<string, ContainerState> {
    this.changed = false;
    return this.#states;
  }
}
