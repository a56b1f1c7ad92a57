import { jobSpecOf } from "../../../api/fields/template-parts.js";
import { RUN_LABEL } from "../../../api/names.js";
import { type Client, Pod, type Stored } from "../../../kit/index.js";
import { byAge, readIdentity, runLabelValue } from "../../../run/task/child-identity.js";
import { type PodView, viewPod } from "../../../run/task/child-view.js";
import { isBehindOnceGate } from "../../../run/task/once-gate.js";
import type { Task, Tasks } from "./selection.js";

export interface LogName {
  node: string;
  container: string;
  /** Whether this is the pod's first container, not counting init containers. Its label is just the node's name. */
  main: boolean;
  /** Whether it is the log of `verify`, and not of the task. */
  isVerify: boolean;
}

/** The log of one container that has started. */
export interface LogSource extends LogName {
  /** Differs for each start of a container. */
  key: string;
  pod: { namespace?: string; name: string; uid: string };
  /** The node that the pod is bound to. */
  host: string;
  restarts: number;
  running: boolean;
}

export interface NodePod {
  attempt: number;
  sources: LogSource[];
  /** Set if the pod that gave the node its result may be gone, and this be one from before it. */
  mayBeEarlier?: "try" | "attempt";
}

/**
 * The logs of each node's latest pod, init containers first. A node without a pod has no entry.
 * A maintenance check counts only until its attempt has a task. If a node failed with VerifyFailed, the log of its last
 * verify pod follows.
 */
export async function findSources(client: Client, tasks: Tasks, signal: AbortSignal): Promise<Map<string, NodePod>> {
  const pods = new Map<string, NodePod>();
  const latest = new Map<string, PodView>();
  const lastVerify = new Map<string, { view: PodView; source: LogSource }>();
  for (const { metadata } of new Set([...tasks.values()].map(({ run }) => run))) {
    const selection = { namespace: metadata.namespace, labelSelector: `${RUN_LABEL}=${runLabelValue(metadata.name)}` };
    for await (const { items } of client.pages(Pod, selection, signal)) {
      for (const pod of items) {
        const view = viewPod(pod, 0);
        const { genuine, runUid, node, role, attempt } = view;
        // The pods of probes and hooks name no node, so they have no task here.
        const task = tasks.get(node);
        if (!genuine || runUid !== task?.run.metadata.uid || attempt !== (task.attempt ?? attempt)) continue;
        if (role === "verify") {
          const source = sourcesOf(pod).find(({ main }) => main);
          const known = lastVerify.get(node);
          if (task.result.reason !== "VerifyFailed" || !source || (known && !isBetterTry(view, known.view))) continue;
          lastVerify.set(node, { view, source });
          continue;
        }
        const known = latest.get(node);
        if (known && !supersedes(view, known)) continue;
        latest.set(node, view);
        pods.set(node, { attempt, sources: sourcesOf(pod), mayBeEarlier: mayBeEarlier(pod, view, task) });
      }
    }
  }
  for (const [node, { view, source }] of lastVerify) {
    const pod = pods.get(node) ?? { attempt: view.attempt, sources: [] };
    pods.set(node, { ...pod, sources: [...pod.sources, source] });
  }
  return pods;
}

/** A pod behind our gate may be one too many, and must not hide the one that ran. */
function supersedes(pod: PodView, other: PodView): boolean {
  const isLetThrough = (each: PodView) => Number(!isBehindOnceGate(each));
  const isSameJob = pod.attempt === other.attempt && pod.role === other.role;
  return ((isSameJob && isLetThrough(pod) - isLetThrough(other)) || byAge(pod, other)) >= 0;
}

function mayBeEarlier({ status }: Stored<Pod>, view: PodView, { run, result }: Task): NodePod["mayBeEarlier"] {
  const codes = status?.containerStatuses?.map(({ state }) => state?.terminated?.exitCode) ?? [];
  const failedByItself = status?.phase === "Failed" && !status.reason && view.deleteBy === undefined;
  const wasRetried = jobSpecOf(run.spec).backoffLimit !== 0 && failedByItself && !codes.includes(result.exitCode);
  if (view.role === "check" || wasRetried) return "try";
  return view.attempt < run.spec.attempt ? "attempt" : undefined;
}

/** The try that the timeout cut short is being deleted, so the one before it says more. */
function isBetterTry(pod: PodView, than: PodView): boolean {
  const stays = ({ deleteBy }: PodView) => Number(deleteBy === undefined);
  return (pod.attempt - than.attempt || stays(pod) - stays(than) || byAge(pod, than)) > 0;
}

export function sourcesOf({ metadata, spec, status }: Stored<Pod>): LogSource[] {
  const { node, role } = readIdentity(metadata.annotations);
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])].flatMap(({ name }) => {
    const { state, lastState, restartCount = 0 } = statuses.find((each) => each.name === name) ?? {};
    if (!state?.running && !state?.terminated && !lastState?.terminated) return [];
    return {
      node,
      container: name,
      main: name === spec?.containers[0]?.name,
      isVerify: role === "verify",
      key: `${metadata.uid} ${name} ${restartCount}`,
      pod: { namespace: metadata.namespace, name: metadata.name, uid: metadata.uid },
      host: spec?.nodeName ?? node,
      restarts: restartCount,
      running: Boolean(state?.running),
    };
  });
}

export function captionOf({ node, container, main, isVerify }: LogName): string {
  if (isVerify) return `${node} (verify)`;
  return main ? node : `${node}/${container}`;
}
