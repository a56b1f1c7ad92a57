import type { ClusterJob } from "../../api/cluster-job.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { PodDisruptionBudget } from "../../kit/core/builtins.js";
import { type Client, Pod } from "../../kit/index.js";
import { classifyForDrain, type DrainOptions, OPERATOR_PODS, viewNodePod } from "../../nodes/drain-rules.js";
import { listNames } from "../../run/status/messages.js";
import { ignoreForbidden } from "../lookup/errors.js";
import { plannedNodes } from "../lookup/runs.js";
import { plural } from "../view/wording.js";
import { evictionBlocker } from "./disruption-budgets.js";

const MOST_NODES = 20;

/** An indented line for each node, with what would hold it up. A long list is cut. */
export function nodeLines(causes: [node: string, cause: string | undefined][]): string[] {
  const lines = causes.slice(0, MOST_NODES).map(([node, cause]) => `  ${node}: ${cause}`);
  if (causes.length > MOST_NODES) lines.push(`  … and ${causes.length - MOST_NODES} more; choose some with --nodes`);
  return lines;
}

async function findBlockers(client: Client, nodes: string[], drain: DrainOptions, budgets: PodDisruptionBudget[]) {
  const options = { ...drain, operatorPods: (await client.list(Pod, OPERATOR_PODS)).map(viewNodePod) };
  const byNode = new Map<string, string[]>(nodes.map((node) => [node, []]));
  for await (const { items } of client.pages(Pod)) {
    for (const pod of items) {
      const found = byNode.get(pod.spec?.nodeName ?? "");
      if (!found) continue;
      const { evict, blockers } = classifyForDrain([viewNodePod(pod)], options);
      const budgetBlocker = evict.length > 0 && evictionBlocker(pod, budgets);
      found.push(...blockers);
      if (budgetBlocker) found.push(`${pod.metadata.namespace}/${pod.metadata.name} (${budgetBlocker})`);
    }
  }
  return [...byNode].filter(([, blockers]) => blockers.length > 0);
}

/** Says what would block the drain of each planned node just now. It is empty for a run that drains nothing. */
export async function forecastDrain(client: Client, run: ClusterJob): Promise<string[]> {
  const { metadata, spec } = run;
  const drain = spec.maintenance?.drain;
  const nodes = plannedNodes(run);
  if (!drain || nodes.length === 0) return [];
  const budgets = await client.list(PodDisruptionBudget).catch(ignoreForbidden);
  const options = {
    ...drain,
    waitForPods: spec.maintenance?.waitForPods,
    namespace: metadata.namespace,
    now: Date.now(),
  };
  const blocked = await findBlockers(client, nodes, options, budgets ?? []).catch(ignoreForbidden);
  if (!blocked) return ["What would block a drain was not checked: you may not list pods in all namespaces."];

  const lines = [
    blocked.length > 0
      ? `A drain would be blocked on ${plural(blocked.length, "node")} just now:`
      : "No pod was found that would block a drain just now.",
    ...nodeLines(blocked.map(([node, blockers]) => [node, listNames(blockers)])),
  ];
  if (!budgets) lines.push("Disruption budgets were not checked: you may not list them in all namespaces.");
  return lines.map(sanitizeLine);
}
