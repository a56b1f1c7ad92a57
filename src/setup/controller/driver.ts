import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { ClusterJob } from "../../api/cluster-job.js";
import { SETUP_FIELD_MANAGER, SETUP_FINALIZER } from "../../api/names.js";
import { NodeSetup, type NodeSetupStatus } from "../../api/node-setup.js";
import {
  type Client,
  type Context,
  hasCode,
  isOvertaken,
  messageOf,
  Node,
  type ObjectRef,
  Pod,
  type ReconcileContext,
} from "../../kit/index.js";
import type { NodeView } from "../../nodes/view.js";
import { createRun, deleteOldRun, removeOwnersFinalizer } from "../../owner/controller.js";
import { explainRefusal } from "../../run/controller/actions/node-writer.js";
import { nodeSource } from "../../run/controller/sources.js";
import type { RunEvent } from "../../run/status/events.js";
import { earliest, SECOND } from "../../time/instants.js";
import { decideSetup, type SetupDecision } from "../decide.js";
import type { RunEdit } from "../lanes.js";
import { type NodeWrite, patchOf } from "../node-writes.js";
import { recordKeysOf } from "../state/record.js";
import { type Lane, SETUP_OWNERSHIP, type SetupRun } from "../state/run-view.js";
import type { SetupSnapshot, Usage } from "../state/snapshot.js";
import { showsUse } from "../usage.js";
import { eventsBetween } from "./events.js";
import { operatorPodSource, ownRuns } from "./sources.js";

type SetupContext = ReconcileContext<NodeSetup>;

const CONCURRENT_REQUESTS = 8;
// A pass that wrote thousands of nodes would keep a new node waiting.
const WRITES_PER_PASS = 200;
// Nodes that join within this time share a run. Counts in status lag by as much.
const MIN_INTERVAL_MS = 300;
const CACHE_LAG_MS = 100;
const RETRY_AFTER = 5 * SECOND;

/** Everything but the counts and the words about them. */
function essentialsOf({
  revision,
  stableRevision,
  stopped,
  neededRevision,
  reason,
  observedGeneration,
}: NodeSetupStatus = {}) {
  return JSON.stringify([revision, stableRevision, stopped?.message, neededRevision, reason, observedGeneration]);
}

async function editRun(client: Client, { run, metadata, essentials, settings }: RunEdit): Promise<void> {
  const send = (spec?: object) => client.patch(ClusterJob, run, { metadata, spec: { ...spec, ...essentials } });
  try {
    // New settings can contradict those that a run cannot change. They then apply from the next run.
    await send(settings).catch((error) => (settings && hasCode(error, 422) ? send() : Promise.reject(error)));
  } catch (error) {
    if (!isOvertaken(error)) throw error;
  }
}

/** Carries one NodeSetup forward: snapshot, decide, act. It is safe to lose all that it remembers. */
export class SetupDriver {
  readonly #limit = pLimit(CONCURRENT_REQUESTS);
  readonly #usage = new Map<string, Usage>();
  /** When each view of a node or run may be written to again. A change gives a new view. */
  readonly #dueAt = new WeakMap<NodeView | SetupRun, number>();
  readonly #refusals = new Map<NonNullable<SetupSnapshot["refusal"]>["reason"], string>();
  /** A run that we may have created, and that the cache does not show yet. */
  #unseenRun?: string;
  #refusedLane?: Lane;
  #createAt = 0;
  #routineStatusAt = 0;

  constructor(readonly ref: ObjectRef) {}

  /** Resolves with the time of the next pass. */
  async reconcile(setup: NodeSetup, context: SetupContext): Promise<number> {
    if (!(await this.#cacheShowsAllRuns(context))) return Date.now() + CACHE_LAG_MS;
    const now = Date.now();
    let decision = decideSetup(this.#snapshot(setup, context));
    if (decision.inspect.length > 0) {
      await Promise.all(decision.inspect.map((node) => this.#limit(() => this.#inspect(node, setup, context.client))));
      // With a slow API server, the first looks would be too old by the time of the last, and no node would ever start.
      decision = decideSetup({ ...this.#snapshot(setup, context), now });
    }
    if (decision.inspect.length > 0) return Date.now();

    if (!setup.metadata.deletionTimestamp) await context.setFinalizer(SETUP_FINALIZER, true);
    const createAt = await this.#create(decision, context);
    const writeAt = await this.#writeNodes(decision.nodeWrites, context);
    const statusAt = await this.#writeStatus(setup, decision, context);
    const updateAt = await this.#updateRuns(decision, context);
    if (!decision.finalizer) await context.setFinalizer(SETUP_FINALIZER, false);
    return earliest(decision.wakeAt, createAt, writeAt, statusAt, updateAt);
  }

  /** For a NodeSetup that is not in the cache. Resolves with the time of the next pass. */
  async finishRuns(context: Context): Promise<number> {
    const decision = decideSetup(this.#snapshot(undefined, context));
    if (decision.nodeWrites.length + decision.recorded.length === 0) return Infinity;
    // It may exist all the same, and must then see its runs end.
    if (this.ref.name && (await context.client.find(NodeSetup, this.ref))) return Date.now() + RETRY_AFTER;
    const writeAt = await this.#writeNodes(decision.nodeWrites, context);
    return earliest(writeAt, await this.#updateRuns(decision, context));
  }

  #snapshot(setup: NodeSetup | undefined, context: Context): SetupSnapshot {
    const nodes = context.cache(nodeSource);
    const [reason, message] = [...this.#refusals][0] ?? [];
    return {
      ref: this.ref,
      setup,
      withTaints: [...context.cache(NodeSetup).values()].filter(({ spec }) => spec.startupTaint),
      nodes: { get: (name) => nodes.get({ name }), values: () => nodes.values() },
      runs: ownRuns.of(this.ref, context),
      usage: this.#usage,
      operatorTolerations: [...context.cache(operatorPodSource).values()],
      refusal: reason && message ? { reason, message } : undefined,
      refusedLane: this.#refusedLane,
      now: Date.now(),
    };
  }

  /** A decision that missed a run would give its nodes a second one. */
  async #cacheShowsAllRuns(context: Context): Promise<boolean> {
    const name = this.#unseenRun;
    if (name === undefined) return true;
    if (!ownRuns.of(this.ref, context).some((run) => run.name === name)) {
      const run = await context.client.find(ClusterJob, { ...this.ref, name });
      if (run?.metadata.finalizers?.includes(SETUP_FINALIZER)) return false;
    }
    this.#unseenRun = undefined;
    return true;
  }

  forgetNode(uid: string): void {
    this.#usage.delete(uid);
  }

  async #inspect(node: NodeView, { spec }: NodeSetup, client: Client): Promise<void> {
    const pods = await client.list(Pod, { fieldSelector: `spec.nodeName=${node.name}`, allowStale: true });
    const inUse = pods.some((pod) => showsUse(pod, node, spec.startupTaint ?? ""));
    this.#usage.set(node.uid, { inUse, at: Date.now() });
  }

  async #create({ create, lane }: SetupDecision, context: SetupContext): Promise<number> {
    if (!create) {
      this.#refusals.delete("FailedCreate");
      return Infinity;
    }
    if (Date.now() < this.#createAt) return this.#createAt;
    this.#unseenRun = create.metadata.name;
    // If this create arrives late, it does no harm: until its run has been seen, every further one has the same name.
    const { error } = await createRun(create, context);
    if (error) this.#refusals.set("FailedCreate", `Cannot create a run: ${error}`);
    else this.#refusals.delete("FailedCreate");
    this.#refusedLane = error ? lane : undefined;
    this.#createAt = Date.now() + (error ? RETRY_AFTER : MIN_INTERVAL_MS);
    return error ? Date.now() : this.#createAt;
  }

  /** Resolves with the time to try the rest again. */
  async #writeNodes(writes: NodeWrite[], { client }: Context): Promise<number> {
    if (writes.length === 0) this.#refusals.delete("CannotPatchNode");
    const dueAt = ({ node }: NodeWrite): number => this.#dueAt.get(node) ?? 0;
    const keys = recordKeysOf(this.ref);
    const send = async (write: NodeWrite): Promise<void> => {
      const { node } = write;
      try {
        await client.patch(Node, node, patchOf(write, keys), { fieldManager: SETUP_FIELD_MANAGER });
        this.#dueAt.set(node, Infinity);
      } catch (error) {
        // A heartbeat changes the node without waking us, so a conflict needs a timer too.
        this.#dueAt.set(node, Date.now() + (isOvertaken(error) ? CACHE_LAG_MS : RETRY_AFTER));
        if (!isOvertaken(error))
          this.#refusals.set("CannotPatchNode", `Cannot write to ${node.name}: ${explainRefusal(error)}`);
      }
    };
    const hadRefusal = this.#refusals.has("CannotPatchNode");
    // Lifting a taint is what someone waits for.
    const due = writes.filter((write) => dueAt(write) <= Date.now()).sort((a, b) => Number(!a.lift) - Number(!b.lift));
    await Promise.all(due.slice(0, WRITES_PER_PASS).map((write) => this.#limit(send, write)));
    if (!hadRefusal && this.#refusals.has("CannotPatchNode")) return Date.now();
    return writes.reduce((first, write) => Math.min(first, dueAt(write)), Infinity);
  }

  /** Resolves with the time to write it, if it had to wait. */
  async #writeStatus(
    setup: NodeSetup,
    { status, recorded, remove }: SetupDecision,
    context: SetupContext,
  ): Promise<number> {
    if (!status || isDeepStrictEqual(JSON.parse(JSON.stringify(status)), setup.status)) return Infinity;
    const isUrgent = recorded.length + remove.length > 0 || essentialsOf(status) !== essentialsOf(setup.status);
    if (!isUrgent && Date.now() < this.#routineStatusAt) return this.#routineStatusAt;
    await context.writeStatus(status);
    this.#routineStatusAt = Date.now() + MIN_INTERVAL_MS;
    for (const event of eventsBetween(setup.status ?? {}, status)) context.record(event);
    return Infinity;
  }

  /** One refused request holds up no other. Resolves with the time to try again. */
  async #updateRuns({ edits, recorded, remove }: SetupDecision, context: Context | SetupContext): Promise<number> {
    const { client } = context;
    let wakeAt = Infinity;
    /** Resolves with the refusal, if there was one. */
    const once = async (run: SetupRun, verb: string, send: () => Promise<void>): Promise<string | undefined> => {
      let message: string | undefined;
      try {
        if (Date.now() >= (this.#dueAt.get(run) ?? 0)) this.#dueAt.set(run, await send().then(() => Infinity));
      } catch (error) {
        this.#dueAt.set(run, Date.now() + RETRY_AFTER);
        if (!isOvertaken(error)) message = `Cannot ${verb} ${run.name}: ${messageOf(error)}`;
      }
      if (message && "record" in context)
        context.record({ type: "Warning", reason: "FailedUpdate", message } satisfies RunEvent);
      else if (message) context.log.warn(message);
      wakeAt = Math.min(wakeAt, this.#dueAt.get(run) ?? Infinity);
      return message;
    };

    // Only an edit shows in status, since until it arrives the run may start nodes that the user has held back.
    const hadRefusal = this.#refusals.has("FailedUpdate");
    for (const edit of edits) {
      const refusal = await once(edit.run, "edit", () => editRun(client, edit));
      if (refusal) this.#refusals.set("FailedUpdate", refusal);
    }
    if (wakeAt === Infinity) this.#refusals.delete("FailedUpdate");
    for (const run of recorded) await once(run, "release", () => removeOwnersFinalizer(client, run, SETUP_OWNERSHIP));
    for (const run of remove) {
      await once(run, "delete", () =>
        run.active ? client.delete(ClusterJob, run, { uid: run.uid }) : deleteOldRun(client, run),
      );
    }
    return hadRefusal === this.#refusals.has("FailedUpdate") ? wakeAt : Date.now();
  }
}
