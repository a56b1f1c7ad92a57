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
  path: string;
  restarts: number;
  running: boolean;
}

/**
 * The logs of each node's latest pod, init containers first. A node without a pod has no entry.
 * A maintenance check counts only until its attempt has a task.
 */
export async function findSources(
  client: Client,
  tasks: Tasks,
  signal?: AbortSignal,
): Promise<Map<string, LogSource[]>> {
  const sources = new Map<string, LogSource[]>();
  const latest = new Map<string, PodView>();
  for (const { metadata } of new Set([...tasks.values()].map(({ run }) => run))) {
    const selection = { namespace: metadata.namespace, labelSelector: `${RUN_LABEL}=${runLabelValue(metadata.name)}` };
    for await (const { items } of client.pages(Pod, selection, signal)) {
      for (const pod of items) {
        const view = viewPod(pod, 0);
        const { genuine, runUid, node } = view;
        if (!genuine || runUid !== tasks.get(node)?.run.metadata.uid) continue;
        const known = latest.get(node);
        if (known && byAge(view, known) < 0) continue;
        latest.set(node, view);
        sources.set(node, sourcesOf(pod, node));
      }
    }
  }
  return sources;
}

function sourcesOf({ metadata, spec, status }: Stored<Pod>, node: string): LogSource[] {
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const path = `${collectionPath(Pod, metadata.namespace)}/${metadata.name}/log`;
  return [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])].flatMap(({ name }) => {
    const { state, lastState, restartCount = 0 } = statuses.find((each) => each.name === name) ?? {};
    if (!state?.running && !state?.terminated && !lastState?.terminated) return [];
    const main = name === spec?.containers[0]?.name;
    return { node, container: name, main, path, restarts: restartCount, running: Boolean(state?.running) };
  });
}

export function captionOf({ node, container, main }: LogSource): string {
  return main ? node : `${node}/${container}`;
}

export function openLog(
  client: Client,
  { path, container }: LogSource,
  { follow, signal }: { follow?: boolean; signal?: AbortSignal } = {},
): Promise<Readable> {
  return client.stream({ path, query: { container, follow }, signal });
}
