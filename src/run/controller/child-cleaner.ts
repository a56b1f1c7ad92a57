import type { ClusterJob } from "../../api/cluster-job.js";
import { type Context, messageOf, type ReconcileContext } from "../../kit/index.js";
import { SECOND } from "../../time/instants.js";
import type { RunEvent } from "../status/events.js";
import type { Child } from "../task/child-view.js";
import type { Action } from "../task/task.js";
import { deleteChild, removeResultFinalizer } from "./child-requests.js";

export type Chore = Extract<Action, { child: Child }>;

// Doing all chores of a large run in one pass would delay the start of its next nodes.
const CHORES_PER_PASS = 64;
const RETRY_AFTER = 5 * SECOND;

/** Deletes children and removes their finalizers. A refusal holds up neither the other children nor the run. */
export class ChildCleaner {
  // Keyed by view. A changed child gets a new view, so each chore is done once until the watch shows its effect.
  readonly #dueAt = { delete: new WeakMap<Child, number>(), removeFinalizer: new WeakMap<Child, number>() };

  /** Does some of the chores, and returns those children and the time at which to come back for the rest. */
  async clean(
    chores: Chore[],
    { client, log, record }: Context & Partial<Pick<ReconcileContext<ClusterJob>, "record">>,
  ): Promise<{ touched: Child[]; wakeAt: number }> {
    const dueAt = ({ type, child }: Chore): number => this.#dueAt[type].get(child) ?? 0;
    const now = Date.now();
    const batch = chores.filter((chore) => dueAt(chore) <= now).slice(0, CHORES_PER_PASS);
    await Promise.all(
      batch.map(async ({ type, child }) => {
        try {
          await (type === "delete" ? deleteChild : removeResultFinalizer)(client, child);
          this.#dueAt[type].set(child, Infinity);
        } catch (error) {
          const message = `Cannot ${type === "delete" ? "delete" : "remove our finalizer from"} the ${child.kind} ${child.name}: ${messageOf(error)}`;
          log.warn(message);
          record?.({ type: "Warning", reason: "CleanupFailed", message } satisfies RunEvent);
          this.#dueAt[type].set(child, Date.now() + RETRY_AFTER);
        }
      }),
    );
    const wakeAt = chores.reduce((earliest, chore) => Math.min(earliest, dueAt(chore)), Infinity);
    return { touched: batch.map(({ child }) => child), wakeAt };
  }
}
