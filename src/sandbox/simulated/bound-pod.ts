import type { LimitFunction } from "p-limit";
import type { Client } from "../../kit/client/client.js";
import { Pod } from "../../kit/core/builtins.js";
import { hasCode, isConflict, isNotFound, isOutcomeUnknown } from "../../kit/core/errors.js";
import type { Stored } from "../../kit/core/kind.js";
import { ContainerLog } from "./container-log.js";
import type { PodStatus } from "./pod-status.js";
import type { PodView } from "./pod-view.js";

/** One boot of a simulated node. A node that reboots, or is removed and added again, gets a new Machine. */
export interface Machine {
  ready: boolean;
}

interface Dependencies {
  client: Client;
  limit: LimitFunction;
  signal: AbortSignal;
  machine(): Machine | undefined;
  nodeTime(): number;
}

const RETRY_MS = 250;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/**
 * A pod as its node sees it. Requests wait until the node is Ready, are repeated until the API server answers, and
 * give undefined once the pod is gone. Everything rejects when the simulation stops.
 */
export class BoundPod {
  view: PodView;
  gone = false;
  /** By name, for the containers that have started. */
  readonly logs = new Map<string, ContainerLog>();
  readonly #dependencies: Dependencies;
  #wakeUp?: () => void;

  constructor(view: PodView, dependencies: Dependencies) {
    this.view = view;
    this.#dependencies = dependencies;
  }

  get machine(): Machine | undefined {
    return this.#dependencies.machine();
  }

  get deleted(): boolean {
    return this.gone || this.view.deleting;
  }

  /** The time by the node's clock, which may be wrong. Every timestamp in the pod's status comes from it. */
  nodeTime(): number {
    return this.#dependencies.nodeTime();
  }

  /** Call it before the container's start is reported, since a request for its log may follow at once. */
  openLog(container: string): ContainerLog {
    const log = new ContainerLog(this.logs.get(container));
    this.logs.set(container, log);
    return log;
  }

  update(view: PodView | undefined): void {
    if (view) this.view = view;
    else this.gone = true;
    this.wake();
  }

  /** Makes `until` check its condition again. */
  wake(): void {
    this.#wakeUp?.();
  }

  /** Waits for a condition, which is checked at each wake-up and at the time that `checkAt` gives. One caller at a time. */
  async until(condition: () => boolean, checkAt = () => Number.POSITIVE_INFINITY): Promise<void> {
    for (;;) {
      this.#dependencies.signal.throwIfAborted();
      const delay = checkAt() - Date.now();
      if (condition()) return;
      const timer = delay > 0 && delay < LONGEST_TIMER_MS ? setTimeout(() => this.wake(), delay) : undefined;
      await new Promise<void>((resolve) => {
        this.#wakeUp = resolve;
      });
      clearTimeout(timer);
    }
  }

  /** Waits for a time, or until `interrupted` holds. */
  pause(milliseconds: number, interrupted: () => boolean): Promise<void> {
    const end = Date.now() + milliseconds;
    return this.until(
      () => Date.now() >= end || interrupted(),
      () => end,
    );
  }

  read(): Promise<Stored<Pod> | undefined> {
    return this.#send((client) => client.get(Pod, this.view));
  }

  /** The request may be queued. It is skipped if `wanted` returns false by the time it would be sent. */
  writeStatus(status: PodStatus, wanted = () => true): Promise<Stored<Pod> | undefined> {
    const patch = { metadata: { uid: this.view.uid }, status };
    return this.#send(async (client) =>
      wanted() ? client.patch(Pod, this.view, patch, { type: "strategic", subresource: "status" }) : undefined,
    );
  }

  async remove(): Promise<void> {
    await this.#send((client) => client.delete(Pod, this.view, { uid: this.view.uid, gracePeriodSeconds: 0 }));
  }

  async #send<T>(request: (client: Client) => Promise<T>): Promise<T | undefined> {
    const { client, limit, signal } = this.#dependencies;
    for (;;) {
      await this.until(() => this.gone || this.machine?.ready === true);
      if (this.gone) return undefined;
      try {
        const sent = await limit(async () =>
          this.machine?.ready && !signal.aborted ? { reply: await request(client) } : undefined,
        );
        if (sent) return sent.reply;
      } catch (error) {
        if (meansGone(error)) this.gone = true;
        else if (isTransient(error)) await this.pause(RETRY_MS, () => this.gone);
        else throw error;
      }
    }
  }
}

/** The pod is gone, or another has taken its name. */
function meansGone(error: unknown): boolean {
  return isNotFound(error) || ((isConflict(error) || hasCode(error, 422)) && /\buid\b/i.test(String(error)));
}

/** 401 and 403 count too, because an API server that has just started returns them until it has loaded its roles. */
function isTransient(error: unknown): boolean {
  return isOutcomeUnknown(error) || hasCode(error, 401, 403, 409, 429);
}
