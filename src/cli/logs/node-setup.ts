import { ClusterJob } from "../../api/cluster-job.js";
import { SETUP_LABEL } from "../../api/names.js";
import type { NodeSetup } from "../../api/node-setup.js";
import { isMeantFor } from "../../api/pinned-nodes.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, UserError } from "../../kit/index.js";
import type { NodeView } from "../../nodes/view.js";
import { listNames } from "../../run/status/messages.js";
import { readRecord, recordKeysOf } from "../../setup/state/record.js";
import { viewSetupRun } from "../../setup/state/run-view.js";
import { ignoreForbidden } from "../lookup/errors.js";
import { rereadSetup, stateOfSetup } from "../lookup/node-setups.js";
import { listNodes } from "../lookup/nodes.js";
import { type NodeFilter, startedNodes, type Tasks } from "./read/selection.js";
import { type Reading, type ShowOptions, showReadings } from "./show.js";

/** Each node's task in the latest of these runs that started it. Without `nodes`, nodes that are gone are included. */
function latestTasks(runs: ClusterJob[], nodes: Map<string, NodeView> | undefined): Tasks {
  const tasks: Tasks = new Map();
  for (const run of runs.toSorted((a, b) => viewSetupRun(a).sequence - viewSetupRun(b).sequence)) {
    for (const [name, task] of startedNodes(run)) {
      const node = nodes?.get(name);
      // A node that was recreated under its name has not run this task.
      if (!nodes || (node && isMeantFor(run, node))) tasks.set(name, task);
    }
  }
  return tasks;
}

async function readTasks(client: Client, { metadata }: NodeSetup, filter: NodeFilter) {
  // Nodes come first, so that no record can name a run that is newer than the list of runs.
  const listed = await listNodes(client).catch(ignoreForbidden);
  const nodes = listed ? new Map(listed.map((node) => [node.name, node])) : undefined;
  const selection = { namespace: metadata.namespace, labelSelector: `${SETUP_LABEL}=${metadata.name}` };
  const runs = await client.list(ClusterJob, selection);
  const sequences = new Map(runs.map((run) => [run, viewSetupRun(run).sequence]));
  const latest = latestTasks(runs, nodes);
  const keys = recordKeysOf(metadata);

  const tasks: Tasks = new Map();
  /** By node, the name of its latest run, if that is gone. */
  const pruned = new Map<string, string>();
  for (const name of [...new Set(filter.nodes ?? (nodes ?? latest).keys())].sort()) {
    const node = nodes?.get(name);
    const task = latest.get(name);
    const { last } = node ? readRecord(node, keys) : {};
    // The record is of the last run that ended, so a run that is under way is newer.
    const sequence = (task && sequences.get(task.run)) ?? 0;
    const record = last?.run !== undefined && last.sequence >= sequence ? last : undefined;
    const hasFailed = record ? record.failure !== undefined : task?.result.state === "Failed";
    if (filter.failed && !hasFailed) continue;
    if (record && record.run !== task?.run.metadata.name) pruned.set(name, `${record.run}`);
    else if (task) tasks.set(name, task);
  }
  return { tasks, pruned, nodes };
}

/** Prints, follows or saves the log of each node's latest run. Resolves to false if one could not be fetched. */
export async function showSetupLogs(client: Client, setup: NodeSetup, options: ShowOptions): Promise<boolean> {
  if (options.attempt !== undefined)
    throw new UserError("--attempt takes a run, not a NodeSetup. `clusterjob status` lists the runs.");
  const { tasks, pruned, nodes } = await readTasks(client, setup, options);
  const readingOf = (current: NodeSetup, tasks: Tasks): Reading => {
    // A node that runs while it is followed has a log again.
    for (const node of tasks.keys()) pruned.delete(node);
    async function next(): Promise<Reading> {
      const reread = await rereadSetup(client, current);
      return readingOf(reread, (await readTasks(client, reread, options)).tasks);
    }
    return { tasks, next: stateOfSetup(current) === "Reconciling" ? next : undefined };
  };
  const unknown = options.nodes?.filter((name) => nodes && !nodes.has(name)) ?? [];
  if (unknown.length > 0) {
    throw new UserError(`There is no node ${sanitizeLine(listNames(unknown))}. \`kubectl get nodes\` lists them.`);
  }
  const first = readingOf(setup, tasks);
  const hasOnlyPruned = tasks.size === 0 && pruned.size > 0 && !(options.follow && first.next);
  const fetched = hasOnlyPruned || (await showReadings(client, first, options));
  if (pruned.size > 0) {
    const names = [...pruned].map(([node, run]) => `${node} (${run})`);
    const cause = `that run has been pruned or deleted. historyLimit is ${setup.spec.historyLimit}.`;
    console.error(sanitizeLine(`No log from ${listNames(names)}: ${cause}`));
  }
  if (!nodes) console.error("You may not list nodes, so a node whose latest run was pruned may be missing here.");
  return fetched && (options.outputDir === undefined || pruned.size === 0);
}
