import { setTimeout as sleep } from "node:timers/promises";
import { ClusterJob } from "../../api/cluster-job.js";
import type { Cause, ClusterJobStatus } from "../../api/cluster-job-status.js";
import { RUN_FINALIZER, STARTED_ANNOTATION } from "../../api/names.js";
import type { WaitReason } from "../../api/reasons.js";
import { type Caches, type Context, keyOf, type ReconcileContext } from "../../kit/index.js";
import { type Decision, decide } from "../rollout/decide.js";
import type { Snapshot } from "../rollout/state/snapshot.js";
import { nodeTakenOutBy } from "../rollout/waits/holds.js";
import { attemptHasEnded, withWait } from "../status/conditions.js";
import type { Child } from "../task/child-view.js";
import type { Action } from "../task/task.js";
import type { BulkSender } from "./actions/bulk-sender.js";
import { ChildCleaner, type Chore } from "./actions/child-cleaner.js";
import { ChildCreator, type Create } from "./actions/child-creator.js";
import { NodeDrainer } from "./actions/node-drainer.js";
import { NodeWriter } from "./actions/node-writer.js";
import { Poller } from "./actions/poller.js";
import { ChildList } from "./child-list.js";
import type { FreshNodes } from "./fresh-nodes.js";
import { Pace } from "./pace.js";
import { Recorder } from "./records/recorder.js";
import { deletedNamespaceSource, nodeSource, warningSource } from "./sources.js";
import { StatusWriter } from "./status-writer.js";

const CACHE_LAG_MS = 100;
const CHECK_LOGS_MS = 50;

const SLOW_CREATE_MS = 5000;
const SLOW_CREATES: Cause<WaitReason> = {
  reason: "WaitingForApiServer",
  message: "The API server is slow to create this run's Jobs or pods. An admission webhook may be slow or down.",
};

type RunContext = ReconcileContext<ClusterJob>;

/** What a run must know of the others. It is read right before each decision. */
type Others = () => Pick<Snapshot, "rivals" | "leaving">;

/** Waits for all of them even if one fails, so that no request runs on into the next pass. */
async function allOf(requests: Promise<void>[]): Promise<void> {
  await Promise.allSettled(requests);
  await Promise.all(requests);
}

/** Carries one run forward: snapshot, decide, act. It is safe to lose all that it remembers, as a restart does. */
export class RunDriver {
  readonly runUid: string;
  readonly pace = new Pace();
  /** True from the decision to take the lock until the next pass, by when the cache shows whether that was stored. */
  isTakingLock = false;
  /** The nodes that this run has decided to take out of service, until the cache shows what became of that. */
  readonly takingOut = new Set<string>();

  readonly #creator: ChildCreator;
  readonly #cleaner: ChildCleaner;
  readonly #nodes: NodeWriter;
  readonly #drainer: NodeDrainer;
  readonly #poller: Poller;
  readonly #recorder: Recorder;
  readonly #children = new ChildList();
  readonly #statusWriter = new StatusWriter();
  #attempt = 0;
  /** Whether the latest creates took long. Status says so until a pass has quick ones, or none. */
  #areCreatesSlow = false;
  /** Unknown after a restart. Using the present time can only lengthen a timeout. */
  #lastPodEndAt = Date.now();

  constructor(
    run: ClusterJob,
    { client, cache }: Context,
    private readonly freshNodes: FreshNodes,
    private readonly sender: BulkSender,
  ) {
    const { metadata } = run;
    this.runUid = metadata.uid;
    this.#creator = new ChildCreator(client, sender, metadata.uid, () => this.pace.noteTaskStartOrEnd(Date.now()));
    this.#cleaner = new ChildCleaner(sender);
    this.#nodes = new NodeWriter(client, cache(nodeSource));
    this.#drainer = new NodeDrainer(client, keyOf(metadata));
    this.#poller = new Poller(client);
    this.#recorder = new Recorder(client, run);
  }

  /** `next` is undefined for a child that is gone, or whose annotations now name another run. */
  observe(next: Child | undefined, previous: Child | undefined): void {
    this.pace.observe(next, previous);
    if (previous?.kind === "Pod" && !previous.finished && (!next || next.finished)) {
      this.#lastPodEndAt = Date.now();
      this.#creator.retryQuotaRefusalsSoon();
    }
    if (next?.kind === "Pod" && (next.end || next.deleteBy !== undefined)) this.#recorder.outputs.readEarly(next);
    if (next) this.#children.add(next);
    else if (previous) this.#children.remove(previous);
    this.#creator.observe(next, previous);
  }

  /** Call it when the run is gone. */
  stop(): void {
    this.#drainer.stopOthersThan([]);
  }

  /** Resolves with the time of the next pass. */
  reconcile(run: ClusterJob, others: Others, context: RunContext): Promise<number> {
    // Other runs must not go on making way for a start that has failed.
    return this.#pass(run, others, context).finally(() => this.sender.noteStarted(this.runUid));
  }

  async #pass(run: ClusterJob, others: Others, context: RunContext): Promise<number> {
    if (Date.now() < this.pace.restUntil) return this.pace.restUntil;
    this.isTakingLock = false;
    this.#recorder.outputs.update(run);
    const mayArriveUntil = await this.#creator.confirmCreates();
    if (mayArriveUntil) return mayArriveUntil;
    if (!(await this.#nodes.confirmWrites())) return Date.now() + CACHE_LAG_MS;
    for (const node of this.takingOut) if (!this.#nodes.isUnsettled(node)) this.takingOut.delete(node);
    if (this.#attempt !== run.spec.attempt) {
      for (const memory of [this.#creator.refusals, this.#nodes.refusals, this.#drainer.drains]) memory.clear();
    }
    this.#attempt = run.spec.attempt;

    const { isBusy, busyUntil } = this.pace;
    // Do not await between reading the others and setting isTakingLock or takingOut, or two runs could take the same room.
    const decideNow = (): Decision => decide(this.#snapshot(run, others(), isBusy, context));
    let decision = this.pace.restAfter(decideNow);
    if (decision.needsFreshNodes) {
      this.sender.noteStarting(this.runUid);
      // Side by side, since on a busy API server each request adds to the wait for the first pod.
      await allOf([this.freshNodes.catchUp(run, context), context.setFinalizer(RUN_FINALIZER, true)]);
      decision = decideNow();
    }
    // Another run has held the lock in the meantime.
    if (decision.takesLock && this.freshNodes.mayLackReboots(run)) return Date.now();
    this.freshNodes.noteActions(decision.actions);
    for (const node of decision.actions.flatMap((action) => nodeTakenOutBy(action) ?? [])) this.takingOut.add(node);
    this.#drainer.stopOthersThan(decision.actions);
    this.#poller.stopOthersThan(decision.actions);
    const nextActionAt = await this.#act(run, decision, context);
    for (const pod of decision.expiringLogs ?? []) this.#recorder.outputs.readEarly(pod);
    const nextRecordAt = await this.#recorder.catchUp(run, attemptHasEnded(run), context);
    return Math.min(decision.wakeAt, nextActionAt, nextRecordAt, this.#creator.wakeAt(), isBusy ? busyUntil : Infinity);
  }

  #snapshot(
    run: ClusterJob,
    others: ReturnType<Others>,
    onlyUrgent: boolean,
    caches: Caches,
  ): Omit<Snapshot, "sidePods"> {
    const children = onlyUrgent ? this.#children.urgent(run, caches) : this.#children.withWorkLeft(run, caches);
    return {
      run,
      nodes: this.#nodes,
      patchRefusals: this.#nodes.refusals,
      drains: this.#drainer.drains,
      children: this.#creator.withUnseen(children),
      findings: this.#poller.findings,
      ...others,
      isNamespaceDeleted:
        caches.cache(deletedNamespaceSource).get({ name: run.metadata.namespace ?? "" }) !== undefined,
      lastPodEndAt: this.#lastPodEndAt,
      createRefusals: this.#creator.refusals,
      warningAbout: ({ uid }) =>
        [...caches.cache(warningSource).indexed(uid)].sort((a, b) => a.time.localeCompare(b.time)).at(-1)?.cause,
      now: Date.now(),
    };
  }

  async #act(run: ClusterJob, decision: Decision, context: RunContext): Promise<number> {
    const { storeFirst, actions, finalizer } = decision;
    let writeAt = this.#statusWriter.dueAt(run, storeFirst);
    const now = Date.now();
    const ended = (now >= writeAt && decision.endedNodes?.()) || [];
    // A deleted run takes its record with it.
    const toRecord = run.metadata.deletionTimestamp ? [] : ended;
    if (now >= writeAt && this.#recorder.awaitsLogs(toRecord, storeFirst)) writeAt = now + CHECK_LOGS_MS;
    const mayWrite = now >= writeAt;
    if (storeFirst && !mayWrite) return writeAt;
    if (decision.expired) {
      // With the resourceVersion, a run that was retried a moment ago is not deleted.
      const { uid, resourceVersion } = run.metadata;
      await context.client.delete(ClusterJob, run.metadata, { uid, resourceVersion });
      return Infinity;
    }
    const status = mayWrite ? decision.status : undefined;
    this.isTakingLock = status?.progress?.holdsLock === true && !run.status?.progress?.holdsLock;

    if (finalizer && !run.metadata.deletionTimestamp) await context.setFinalizer(RUN_FINALIZER, true);
    if (decision.hasStarted)
      await context.setAnnotation(STARTED_ANNOTATION, `${run.metadata.name}/${run.metadata.uid}`);
    const store = async (next: ClusterJobStatus): Promise<void> => {
      await this.#recorder.record(run, toRecord, context);
      const explained = this.#areCreatesSlow ? withWait(next, SLOW_CREATES, run, now) : next;
      await this.#statusWriter.write(run, explained, { warning: decision.warning, ended }, context);
    };
    if (status && storeFirst) await store(status);
    const stored = (storeFirst && status) || run.status;
    const saySlow = async () => stored && context.writeStatus(withWait(stored, SLOW_CREATES, run, Date.now()));
    this.sender.noteStarted(this.runUid);
    const nextActionAt = await this.#perform(actions, saySlow, context);
    if (status && !storeFirst) await store(status);
    if (!finalizer) await context.setFinalizer(RUN_FINALIZER, false);
    return Math.min(nextActionAt, mayWrite ? Infinity : writeAt);
  }

  async #create(creates: Create[], saySlow: () => Promise<unknown>): Promise<void> {
    const sent = this.#creator.create(creates);
    const timer = new AbortController();
    const late = sleep(SLOW_CREATE_MS, undefined, { signal: timer.signal });
    this.#areCreatesSlow = await Promise.race([sent.then(() => false), late.then(() => true)]);
    timer.abort();
    if (this.#areCreatesSlow) await saySlow().finally(() => sent);
  }

  /** Resolves with the time at which these actions need another pass. */
  async #perform(actions: Action[], saySlow: () => Promise<unknown>, context: RunContext): Promise<number> {
    const creates: Create[] = [];
    const requests: Promise<void>[] = [];
    const chores: Chore[] = [];
    let nextRoundAt = Infinity;
    for (const action of actions) {
      switch (action.type) {
        case "create":
          creates.push(action);
          break;
        case "patchNode":
          requests.push(this.#nodes.write(action.node, action.change));
          break;
        case "drain":
          nextRoundAt = Math.min(nextRoundAt, this.#drainer.pursue(action));
          break;
        case "poll":
          nextRoundAt = Math.min(nextRoundAt, this.#poller.pursue(action));
          break;
        case "delete":
        case "removeFinalizer":
        case "endPod":
        case "liftGate":
        case "nudge":
          chores.push(action);
          break;
        default:
          throw new Error(`Unknown action: ${JSON.stringify(action satisfies never)}`);
      }
    }
    if (creates.length > 0) requests.push(this.#create(creates, saySlow));
    else this.#areCreatesSlow = false;
    await allOf(requests);
    const { touched, wakeAt } = await this.#cleaner.clean(chores, context);
    for (const child of touched) await this.#creator.refresh(child);
    // A refused write causes no watch event, so ask for the next pass at once.
    return requests.length > 0 ? Date.now() : Math.min(wakeAt, nextRoundAt);
  }
}
