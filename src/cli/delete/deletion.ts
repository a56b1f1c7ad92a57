import { ClusterJob } from "../../api/cluster-job.js";
import { isOurFinalizer } from "../../install/uninstall.js";
import { type Client, controllerOf, type Kind, type KubeObject, type Stored } from "../../kit/index.js";
import { listNames } from "../../run/status/messages.js";
import type { PodView } from "../../run/task/child-view.js";
import { SECOND } from "../../time/instants.js";
import { childrenOf, type Wait } from "../lookup/leftovers.js";

// How long after its grace period we still expect a pod to go.
const LATE = 15 * SECOND;

const nodesOf = (pods: PodView[]): string =>
  listNames([...new Set(pods.map(({ state, node }) => state?.nodeName ?? node))].sort());

/** The task's own container may still be running. */
const isStopping = ({ deleteBy, finished, end }: PodView): boolean => deleteBy !== undefined && !finished && !end;

/** Follows a deleted object, its runs and their pods until all are gone. */
export class Deletion {
  /** Every run seen so far, by UID, since a run's pods outlast it. */
  readonly runs = new Map<string, ClusterJob>();
  /** As last seen. Only a controller removes that finalizer. */
  runsWithOurFinalizer: ClusterJob[] = [];
  /** The nodes of the pods that it gave up waiting for. */
  silentNodes = "";

  constructor(
    private readonly client: Client,
    private readonly kind: Kind,
    private readonly target: Stored<KubeObject>,
  ) {}

  /** The object, and its runs, as far as they still exist. */
  async read(): Promise<{ objects: Stored<KubeObject>[]; runs: ClusterJob[] }> {
    const { client, kind } = this;
    const { name, namespace, uid } = this.target.metadata;
    const isRun = kind === ClusterJob;
    const owner = isRun ? undefined : await client.find(kind, { name, namespace });
    const listed = await client.list(ClusterJob, {
      namespace,
      fieldSelector: isRun ? `metadata.name=${name}` : undefined,
    });
    const runs = listed.filter((run) => (isRun ? run.metadata : controllerOf(run, kind))?.uid === uid);
    for (const run of runs) this.runs.set(run.metadata.uid, run);
    this.runsWithOurFinalizer = runs.filter(({ metadata }) => metadata.finalizers?.some(isOurFinalizer));
    return { objects: owner?.metadata.uid === uid ? [owner, ...runs] : runs, runs };
  }

  /** `offer` gives what to add if no controller seems to be at work. */
  async whatRemains(offer: () => string): Promise<Wait | undefined> {
    const { objects, runs } = await this.read();
    const children = await childrenOf(this.client, [...this.runs.values()]);
    const pods = children.filter((child) => child.kind === "Pod");
    const finalizers = objects.flatMap(({ metadata }) => (metadata.deletionTimestamp && metadata.finalizers) || []);

    if (finalizers.some(isOurFinalizer) || children.some(({ hasResultFinalizer }) => hasResultFinalizer)) {
      const stopping = pods.filter(isStopping);
      if (stopping.length > 0) return { what: "tasks to stop", detail: ` on ${nodesOf(stopping)}.` };
      const refusal = runs.find(({ status }) => status?.message?.startsWith("Cannot release"))?.status?.message;
      if (refusal) return { what: "a node's release", detail: `. ${refusal}` };
      if (runs.every(({ metadata }) => metadata.deletionTimestamp) || finalizers.some(isOurFinalizer)) {
        return { what: "a controller to clean up", detail: `.${offer()}` };
      }
    }
    if (finalizers.length > 0) return { what: "other finalizers", detail: `: ${listNames([...new Set(finalizers)])}.` };
    if (objects.length > 0) return { what: "the garbage collector to delete its runs" };

    // The controller removes a run's finalizer before a task has stopped only if that task's node does not answer.
    const isGivenUp = (pod: PodView): boolean =>
      (isStopping(pod) && pod.role !== "hook" && pod.role !== "probe") ||
      Date.now() > (pod.deleteBy ?? Infinity) + LATE;
    const awaited = pods.filter((pod) => !isGivenUp(pod));
    if (awaited.length > 0) return { what: "its pods to be removed", detail: ` from ${nodesOf(awaited)}.` };
    this.silentNodes = nodesOf(pods);
    return undefined;
  }
}
