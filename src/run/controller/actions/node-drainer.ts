import pLimit from "p-limit";
import { EVICTED_BY_ANNOTATION } from "../../../api/names.js";
import { type Client, hasCode, messageOf, PersistentVolume, PersistentVolumeClaim, Pod } from "../../../kit/index.js";
import { markReturningPods, type NodePod, OPERATOR_PODS, viewNodePod } from "../../../nodes/drain-rules.js";
import type { DrainProgress, Volume } from "../../maintenance/facts.js";
import type { Action } from "../../task/task.js";
import { explainRefusal } from "./node-writer.js";

type Round = Extract<Action, { type: "drain" }>;

interface Drain extends DrainProgress {
  firstPods?: readonly NodePod[];
  answers: Map<string, string>;
  volumes: Map<string, Volume>;
}

const CONCURRENT_EVICTIONS = 8;

// A round that ends causes no watch event, so the run looks this often while one is under way.
const CHECK_ROUND_MS = 50;

/**
 * Drains the nodes of one run in rounds: evict, then list what is left. Rounds run in the background, because a webhook
 * can make an eviction take half a minute, and the run must still react to a cancel.
 */
export class NodeDrainer {
  readonly drains = new Map<string, Drain>();
  readonly #underWay = new Map<string, { round: Round; abort: AbortController }>();
  readonly #limit = pLimit(CONCURRENT_EVICTIONS);

  constructor(
    private readonly client: Client,
    /** As "namespace/name". */
    private readonly runKey: string,
  ) {}

  /** Stops the rounds that the latest decision no longer asks for. */
  stopOthersThan(actions: readonly Action[]): void {
    for (const [node, { round, abort }] of this.#underWay) {
      const wanted = actions.find((action): action is Round => action.type === "drain" && action.id === round.id);
      if (wanted && (wanted.evict.length > 0 || round.evict.length === 0)) continue;
      abort.abort();
      this.#underWay.delete(node);
    }
  }

  /** Starts the round if it is due and the node has none under way. Returns when to call it again. */
  pursue(round: Round): number {
    if (!this.#underWay.has(round.node)) {
      if (Date.now() < round.notBefore) return round.notBefore;
      const abort = new AbortController();
      this.#underWay.set(round.node, { round, abort });
      void this.#run(round, abort.signal).then((drain) => {
        if (abort.signal.aborted) return;
        this.drains.set(round.node, drain);
        this.#underWay.delete(round.node);
      });
    }
    return Date.now() + CHECK_ROUND_MS;
  }

  /** Never rejects. */
  async #run({ node, id, evict, gracePeriodSeconds, volumeClaims }: Round, signal: AbortSignal): Promise<Drain> {
    const before = this.drains.get(node);
    const drain: Drain = before?.id === id ? before : { id, answers: new Map(), volumes: new Map(), listedAt: 0 };
    const accepted: NodePod[] = [];
    const evictOne = (pod: NodePod): Promise<unknown> =>
      this.#evict(pod, gracePeriodSeconds, signal).then(
        () => accepted.push(pod),
        (error) => signal.aborted || drain.answers.set(pod.uid, explainRefusal(error)),
      );
    await Promise.all(evict.map((pod) => this.#limit(evictOne, pod)));
    if (signal.aborted) return drain;
    const listedAt = Date.now();
    const listed = await this.#list(node, volumeClaims, drain).catch((error) => ({ error: messageOf(error) }));
    // Without an answer, a pod that outlives an accepted eviction would be evicted in a tight loop.
    for (const { uid } of accepted) drain.answers.set(uid, "not gone yet");
    return { ...drain, error: undefined, ...listed, listedAt };
  }

  async #list(
    node: string,
    claims: string[],
    { firstPods, volumes }: Drain,
  ): Promise<Pick<Drain, "pods" | "firstPods" | "operatorPods">> {
    for (const claim of claims) if (!volumes.has(claim)) volumes.set(claim, await this.#volumeOf(claim));
    const pods = (await this.client.list(Pod, { fieldSelector: `spec.nodeName=${node}` })).map(viewNodePod);
    const operatorPods = pods.some(({ isOperator }) => isOperator) ? await this.client.list(Pod, OPERATOR_PODS) : [];
    const first = firstPods ?? pods;
    return { pods: markReturningPods(pods, first), firstPods: first, operatorPods: operatorPods.map(viewNodePod) };
  }

  async #evict(
    { namespace, name, uid, isTask, finished }: NodePod,
    gracePeriodSeconds: number | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    signal.throwIfAborted();
    const ref = { namespace, name };
    if (isTask && !finished) {
      // This only lets the other run's result say who evicted its task, so a failure does not hold the drain up.
      const annotations = { [EVICTED_BY_ANNOTATION]: this.runKey };
      await this.client.patch(Pod, ref, { metadata: { uid, annotations } }).catch(() => {});
    }
    const body = {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: ref,
      deleteOptions: { preconditions: { uid }, gracePeriodSeconds },
    };
    try {
      await this.client.post(Pod, ref, "eviction", body, { retry: false, signal });
    } catch (error) {
      if (!hasCode(error, 404, 409)) throw error;
    }
  }

  /** What a PersistentVolumeClaim is called in a node's `status.volumesInUse`, as far as we can find out. */
  async #volumeOf(claim: string): Promise<Volume> {
    const [namespace, name = ""] = claim.split("/");
    try {
      const { volumeName } = (await this.client.get(PersistentVolumeClaim, { namespace, name })).spec ?? {};
      if (!volumeName) return { attachable: false };
      const { csi, nfs, hostPath, local } = (await this.client.get(PersistentVolume, { name: volumeName })).spec ?? {};
      if (csi) return { attachable: true, name: `kubernetes.io/csi/${csi.driver}^${csi.volumeHandle}` };
      return { attachable: !(nfs || hostPath || local) };
    } catch (error) {
      if (!hasCode(error, 403, 404)) throw error;
      return { attachable: hasCode(error, 403) };
    }
  }
}
