// A status or a page of a record can be most of a megabyte. Parsing each version would hold up the simulated nodes, which
// share this process, so these watches leave events as text.

import { collectionPath } from "../../src/kit/client/client.js";
import { lines } from "../../src/kit/client/lines.js";
import type { Kind, KubeObject, Stored } from "../../src/kit/core/kind.js";
import { type Cluster, NAMESPACE } from "./cluster.js";

/** Resolves once the watch is open. A watch that is opened again repeats each object's present state. */
export async function watchText(
  { client, signal, fail }: Cluster,
  kind: Kind,
  fieldSelector: string | undefined,
  onEvent: (text: string) => void,
): Promise<void> {
  const open = () =>
    client.stream({ path: collectionPath(kind, NAMESPACE), query: { watch: true, fieldSelector }, signal });
  const first = await open();
  const follow = async () => {
    for (let stream = first; ; stream = await open()) for await (const line of lines(stream)) onEvent(line);
  };
  follow().catch(fail);
}

/** Watches a ClusterJob or a BroadcastJob. `at` is from `performance.now()`. */
export async function watchRun<T extends KubeObject>(cluster: Cluster, kind: Kind<T, KubeObject>, name: string) {
  type Sighting = { at: number; run: Stored<T> };
  const waiting = new Map<(text: string) => boolean, (sighting: Sighting) => void>();
  const first = (matches: (text: string) => boolean) =>
    new Promise<Sighting>((resolve) => waiting.set(matches, resolve));
  // The keys in managedFields begin with "f:", so they do not match.
  const hasEnded = (text: string) => text.includes('"completionTime":');
  const ended = first(hasEnded);
  // The controller removes the run's finalizer after those of all its children.
  const cleanedUp = first((text) => hasEnded(text) && !text.includes('"finalizers":["'));
  await watchText(cluster, kind, `metadata.name=${name}`, (text) => {
    const at = performance.now();
    for (const [matches, resolve] of waiting) {
      if (!matches(text)) continue;
      waiting.delete(matches);
      resolve({ at, run: JSON.parse(text).object });
    }
  });
  return { ended, cleanedUp };
}
