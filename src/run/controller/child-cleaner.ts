import type { ClusterJob } from "../../api/cluster-job.js";
import type { Context, ReconcileContext } from "../../kit/index.js";
import { messageOf } from "../../kit/index.js";
import { SECOND } from "../../time/instants.js";
import type { Action } from "../rollout/decision.js";
import type { Child } from "../task/child-view.js";
import { deleteChild, releaseChild } from "./child-requests.js";

type Chore = Extract<Action, { child: Child }>;

// A pass that did every chore of a large run would keep its next nodes waiting.
const CHORES_PER_PASS = 64;
const RETRY_AFTER = 5 * SECOND;

/** Deletes and releases children. One that the API server refuses holds up neither the others nor the run. */
export class ChildCleaner {
  // A watch replaces a child's view when the child changes, so a view needs each chore done only once.
  readonly #dueAt = { delete: new WeakMap<Child, number>(), release: new WeakMap<Child, number>() };

  /** Does some of the chores, and returns those children and the time at which to come back for the rest. */
  async work(
    chores: Chore[],
    { client, log, record }: Context & Partial<Pick<ReconcileContext<ClusterJob>, "record">>,
  ): Promise<{ touched: Child[]; wakeAt: number }> {
    const dueAt = ({ type, child }: Chore): number => this.#dueAt[type].get(child) ?? 0;
    const now = Date.now();
    const batch = chores.filter((chore) => dueAt(chore) <= now).slice(0, CHORES_PER_PASS);
    await Promise.all(
      batch.map(async ({ type, child }) => {
        try {
          await (type === "delete" ? deleteChild : releaseChild)(client, child);
          this.#dueAt[type].set(child, Infinity);
        } catch (error) {
          const message = `Cannot ${type} the ${child.kind} ${child.name}: ${messageOf(error)}`;
          log.warn(message);
          record?.({ type: "Warning", reason: "CleanupFailed", message });
          this.#dueAt[type].set(child, Date.now() + RETRY_AFTER);
        }
      }),
    );
    const wakeAt = chores.reduce((earliest, chore) => Math.min(earliest, dueAt(chore)), Infinity);
    return { touched: batch.map(({ child }) => child), wakeAt };
  }
}
