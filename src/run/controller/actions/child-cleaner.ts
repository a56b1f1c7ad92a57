import type { ClusterJob } from "../../../api/cluster-job.js";
import { type Client, type Context, messageOf, type ReconcileContext } from "../../../kit/index.js";
import { SECOND } from "../../../time/instants.js";
import type { RunEvent } from "../../status/events.js";
import type { Child } from "../../task/child-view.js";
import type { Action } from "../../task/task.js";
import type { BulkSender } from "./bulk-sender.js";
import { deleteChild, endPod, liftGate, nudgeJob, removeResultFinalizer } from "./child-requests.js";

export type Chore = Extract<Action, { child: Child }>;

const RETRY_AFTER = 5 * SECOND;

const VERBS: Record<Chore["type"], string> = {
  delete: "delete",
  removeFinalizer: "remove our finalizer from",
  endPod: "end",
  liftGate: "lift our scheduling gate from",
  nudge: "annotate",
};

/** Finalizers go last. A large run has many, and a task may be waiting for any other chore. */
const rank = ({ type }: Chore): number => Number(type === "removeFinalizer");

function send(chore: Chore, client: Client): Promise<void> {
  switch (chore.type) {
    case "delete":
      return deleteChild(client, chore.child);
    case "removeFinalizer":
      return removeResultFinalizer(client, chore.child, chore.isLastUse);
    case "endPod":
      return endPod(client, chore.child);
    case "liftGate":
      return liftGate(client, chore.child);
    case "nudge":
      return nudgeJob(client, chore.child, chore.value);
  }
}

/** Sends the writes to existing children. A refusal holds up neither the other children nor the run. */
export class ChildCleaner {
  // Keyed by view. A changed child gets a new view, so each chore is done once until the watch shows its effect.
  readonly #dueAt = new WeakMap<Child, Partial<Record<Chore["type"], number>>>();

  constructor(private readonly sender: BulkSender) {}

  /** Does some of the chores, and returns those children and the time at which to come back for the rest. */
  async clean(
    chores: Chore[],
    { client, log, record }: Context & Partial<Pick<ReconcileContext<ClusterJob>, "record">>,
  ): Promise<{ touched: Child[]; wakeAt: number }> {
    const dueAt = ({ type, child }: Chore): number => this.#dueAt.get(child)?.[type] ?? 0;
    const now = Date.now();
    // Those not tried yet go first, or chores that fail slowly would take up every pass.
    const due = chores.filter((chore) => dueAt(chore) <= now).sort((a, b) => dueAt(a) - dueAt(b) || rank(a) - rank(b));
    const sent = await this.sender.send(due, async (chore) => {
      const { type, child } = chore;
      const dueAgainAt = (time: number) => this.#dueAt.set(child, { ...this.#dueAt.get(child), [type]: time });
      try {
        await send(chore, client);
        dueAgainAt(Infinity);
      } catch (error) {
        const message = `Cannot ${VERBS[type]} the ${child.kind} ${child.name}: ${messageOf(error)}`;
        log.warn(message);
        record?.({ type: "Warning", reason: "CleanupFailed", message } satisfies RunEvent);
        dueAgainAt(Date.now() + RETRY_AFTER);
      }
    });
    const wakeAt = chores.reduce((earliest, chore) => Math.min(earliest, dueAt(chore)), Infinity);
    return { touched: due.slice(0, sent).map(({ child }) => child), wakeAt };
  }
}
