import { setTimeout as sleep } from "node:timers/promises";
import type { ClusterJob } from "../../api/cluster-job.js";
import { pinsOf } from "../../api/pinned-nodes.js";
import { type Client, type Context, hasCode, Node } from "../../kit/index.js";
import { type PendingReboot, pendingReboots } from "../../nodes/claim.js";
import { MOST_NODE_QUERIES, type NodeQuery, queriesFor, queryByName, selectorOf } from "../../nodes/selection.js";
import type { NodeView } from "../../nodes/view.js";
import type { Action } from "../task/task.js";
import { nodeSource } from "./sources.js";

// To list by label, the API server looks at every node. Beyond this many such lists at once, runs share one of all nodes.
const MOST_SCANS = 4;

// A watch that takes longer than all of these together counts as stuck.
const PAUSES_MS = [5, 10, 20, 40, 80, 160, 320, 640, 1280];

/** By node name. Undefined for a node that does not exist. */
type Versions = Map<string, string | undefined>;

async function listVersions(client: Client, query: NodeQuery): Promise<Versions> {
  const versions: Versions = new Map();
  for await (const { items } of client.pages(Node, { ...query, metadataOnly: true }))
    for (const { metadata } of items) versions.set(metadata.name, metadata.resourceVersion);
  return versions;
}

const isScan = ({ fieldSelector }: NodeQuery): boolean => fieldSelector === undefined;

/**
 * Makes sure that the node cache is not behind in the nodes that a run is about to decide on. It asks the API server for
 * their versions, and waits until the watch has shown those. All runs share one of these.
 */
export class FreshNodes {
  /** For each check that is under way, the versions that the cache has replaced since it began, as "name/version". */
  readonly #replaced = new Set<Set<string>>();
  /** By query: the latest list, which has not begun as long as it `isWaiting` for the one before it. */
  readonly #lists = new Map<string, { versions: Promise<Versions>; isWaiting: boolean; query: NodeQuery }>();
  /** The pending reboots that runs have set out to write, and that the cache may lack. */
  readonly #marks = new Set<{ node: string; reboot: PendingReboot }>();

  /** Call it with each view that the cache replaces or removes. */
  noteReplaced({ name, version }: NodeView): void {
    for (const versions of this.#replaced) versions.add(`${name}/${version}`);
  }

  /** Call it before the actions are sent. */
  noteActions(actions: readonly Action[]): void {
    for (const action of actions) {
      if (action.type !== "patchNode") continue;
      const reboot = pendingReboots(action.change).find(({ lockName }) => lockName);
      if (!reboot) continue;
      for (const mark of this.#marks) if (mark.reboot.until <= Date.now()) this.#marks.delete(mark);
      this.#marks.add({ node: action.node.name, reboot });
    }
  }

  /** Whether the cache may lack a pending reboot under the run's lock. The first list shows those of earlier leaders. */
  mayLackReboots(run: ClusterJob): boolean {
    return this.#marksFor(run).length > 0;
  }

  /** Resolves once the cache has every change made before this call to the run's nodes, and to those of `mayLackReboots`. */
  async catchUp(run: ClusterJob, context: Context): Promise<void> {
    const marks = this.#marksFor(run);
    const replaced = new Set<string>();
    this.#replaced.add(replaced);
    try {
      const marked = marks.map(({ node }) => node);
      if (!(await this.#awaitWatch(run, marked, replaced, context))) await context.refresh(nodeSource);
    } catch (error) {
      // The run's selector is malformed, or too long for a URL.
      if (!hasCode(error, 400, 414, 431)) throw error;
      await context.refresh(nodeSource);
    } finally {
      this.#replaced.delete(replaced);
    }
    for (const mark of marks) this.#marks.delete(mark);
  }

  #marksFor({ metadata, spec }: ClusterJob) {
    return [...this.#marks].filter(
      ({ reboot }) => reboot.namespace === metadata.namespace && reboot.lockName === spec.lockName,
    );
  }

  /** Resolves with false if the cache stays behind. */
  async #awaitWatch(run: ClusterJob, marked: string[], replaced: Set<string>, context: Context): Promise<boolean> {
    const cache = context.cache(nodeSource);
    // A pinned run's maxUnavailable counts all the nodes of its NodeSetup.
    const countsOthers = pinsOf(run) && run.spec.maintenance?.maxUnavailable !== undefined;
    const spec = countsOthers ? { ...run.spec, nodeNames: undefined } : run.spec;
    const isSelected = selectorOf(spec);
    const ask = (queries: NodeQuery[]) => Promise.all(queries.map((query) => this.#list(query, context.client)));
    // A heartbeat may take the cache past the listed version before we look.
    const wasShown = ([name, version]: [string, string | undefined]): boolean =>
      cache.get({ name })?.version === version || replaced.has(`${name}/${version}`);

    const lists = await ask(queriesFor(spec));
    for (const pause of PAUSES_MS) {
      // Such a node has left the selection, or has joined it since the list.
      const selected = [...cache.values()].filter(isSelected).map(({ name }) => name);
      const unlisted = [...new Set([...marked, ...selected])].filter((name) => !lists.some((list) => list.has(name)));
      if (unlisted.length > 0) {
        const found = await ask(unlisted.length <= MOST_NODE_QUERIES ? unlisted.map(queryByName) : [{}]);
        lists.push(new Map(unlisted.map((name) => [name, found.find((list) => list.has(name))?.get(name)])));
      } else if (lists.every((list) => [...list].every(wasShown))) return true;
      else await sleep(pause);
    }
    return false;
  }

  /** A list that begins after this call. Callers that come while an equal one is under way share the next. */
  #list(wanted: NodeQuery, client: Client): Promise<Versions> {
    const scans = [...this.#lists.values()].filter(({ query }) => isScan(query));
    const query = isScan(wanted) && scans.length >= MOST_SCANS ? {} : wanted;
    const key = JSON.stringify(query);
    const earlier = this.#lists.get(key);
    if (earlier?.isWaiting) return earlier.versions;
    const list = {
      isWaiting: true,
      query,
      versions: Promise.allSettled([earlier?.versions])
        .then(() => {
          list.isWaiting = false;
          return listVersions(client, query);
        })
        .finally(() => {
          if (this.#lists.get(key) === list) this.#lists.delete(key);
        }),
    };
    this.#lists.set(key, list);
    return list.versions;
  }
}
