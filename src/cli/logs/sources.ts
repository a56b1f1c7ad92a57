import type { Readable } from "node:stream";
import { RUN_LABEL } from "../../api/names.js";
import { collectionPath } from "../../kit/client/client.js";
import { type Client, Pod, type Stored } from "../../kit/index.js";
import { byAge, runLabelValue } from "../../run/task/child-identity.js";
import { type PodView, viewPod } from "../../run/task/child-view.js";
import type { Tasks } from "./selection.js";

export const CONCURRENT_LOGS = 16;

/** The log of one container that has started. */
export interface LogSource {
  node: string;
  container: string;
  /** Whether this is the pod's first container, not counting init containers. Its label is just the node's name. */
  main: boolean;
  /** Whether it is the log of `verify`, and not of the task. */
  isVerify: boolean;
  path: string;
  restarts: number;
  running: boolean;
}

/**
 * The logs of each node's latest pod, init containers first. A node without a pod has no entry.
 * A maintenance check counts only until its attempt has a task. If a node failed with VerifyFailed, the log of its last
 * verify pod follows.
 */
export async function findSources(
  client: Client,
  tasks: Tasks,
  signal?: AbortSignal,
): Promise<Map<string, LogSource[]>> {
  const sources = new Map<string, LogSource[]>();
  const latest = new Map<string, PodView>();
  const lastVerify = new Map<string, { view: PodView; source: LogSource }>();
  for (const { metadata } of new Set([...tasks.values()].map(({ run }) => run))) {
    const selection = { namespace: metadata.namespace, labelSelector: `${RUN_LABEL}=${runLabelValue(metadata.name)}` };
    for await (const { items } of client.pages(Pod, selection, signal)) {
      for (const pod of items) {
        const view = viewPod(pod, 0);
        const { genuine, runUid, node, role } = view;
        // The pods of probes and hooks name no node, so they have no task here.
        const task = tasks.get(node);
        if (!genuine || runUid !== task?.run.metadata.uid) continue;
        if (role === "verify") {
          const source = sourcesOf(pod, node).find(({ main }) => main);
          const known = lastVerify.get(node);
          if (task.result.reason !== "VerifyFailed" || !source || (known && !isBetterTry(view, known.view))) continue;
          lastVerify.set(node, { view, source: { ...source, isVerify: true } });
          continue;
        }
        const known = latest.get(node);
        if (known && byAge(view, known) < 0) continue;
        latest.set(node, view);
        sources.set(node, sourcesOf(pod, node));
      }
    }
  }
  for (const [node, { source }] of lastVerify) sources.set(node, [...(sources.get(node) ?? []), source]);
  return sources;
}

/** The try that the timeout cut short is being deleted, so the one before it says more. */
function isBetterTry(pod: PodView, than: PodView): boolean {
  const stays = ({ deleteBy }: PodView) => Number(deleteBy === undefined);
  return (pod.attempt - than.attempt || stays(pod) - stays(than) || byAge(pod, than)) > 0;
}

function sourcesOf({ metadata, spec, status }: Stored<Pod>, node: string): LogSource[] {
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const path = `${collectionPath(Pod, metadata.namespace)}/${metadata.name}/log`;
  return [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])].flatMap(({ name }) => {
    const { state, lastState, restartCount = 0 } = statuses.find((each) => each.name === name) ?? {};
    if (!state?.running && !state?.terminated && !lastState?.terminated) return [];
    const main = name === spec?.containers[0]?.name;
    return {
      node,
      container: name,
      main,
      isVerify: false,
      path,
      restarts: restartCount,
      running: Boolean(state?.running),
    };
  });
}

export function captionOf({ node, container, main, isVerify }: LogSource): string {
  if (isVerify) return `${node} (verify)`;
  return main ? node : `${node}/${container}`;
}

export function openLog(
  client: Client,
  { path, container }: LogSource,
  { follow, signal }: { follow?: boolean; signal?: AbortSignal } = {},
): Promise<Readable> {
  return client.stream({ path, query: { container, follow }, signal });
}
