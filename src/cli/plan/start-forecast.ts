// Whether the health checks, `maxUnavailable` and `waitForPods` would let a previewed run start just now.

import type { ClusterJob } from "../../api/cluster-job.js";
import type { HealthCheck } from "../../api/fields/health.js";
import { pinsOf } from "../../api/pinned-nodes.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, isForbidden } from "../../kit/index.js";
import { isUnavailable, unavailableLimit } from "../../nodes/availability.js";
import { selectorOf } from "../../nodes/selection.js";
import { ask } from "../../run/controller/actions/poller.js";
import { listNames } from "../../run/status/messages.js";
import { ignoreForbidden } from "../lookup/errors.js";
import { listNodes } from "../lookup/nodes.js";
import { plannedNodes } from "../lookup/runs.js";
import type { CheckReport } from "../view/health.js";
import { plural } from "../view/wording.js";
import { nodeLines } from "./drain-forecast.js";

async function forecastCheck(
  client: Client,
  { name, workloads }: HealthCheck,
  ownNamespace: string,
): Promise<CheckReport> {
  if (!workloads) return { name, state: "Unknown", message: "a plan starts no probe." };
  const { namespace = ownNamespace, labelSelector } = workloads;
  try {
    const faults = [...(await ask(client, { about: "workloads", namespace, labelSelector })).values()];
    return faults.length > 0
      ? { name, state: "Unhealthy", message: `${listNames(faults)}.` }
      : { name, state: "Healthy" };
  } catch (error) {
    if (!isForbidden(error)) throw error;
    const message = `you may not list Deployments, StatefulSets and DaemonSets in namespace ${namespace}.`;
    return { name, state: "Unknown", message };
  }
}

/** Undefined for a run without health checks. */
export async function forecastChecks(
  client: Client,
  { metadata, spec }: ClusterJob,
): Promise<CheckReport[] | undefined> {
  const namespace = metadata.namespace ?? client.namespace;
  return spec.healthChecks && Promise.all(spec.healthChecks.map((check) => forecastCheck(client, check, namespace)));
}

function describeCheck({ name, state, message }: CheckReport): string {
  if (state === "Healthy") return `The health check ${name} is healthy just now.`;
  if (state === "Unhealthy") return `The health check ${name} would keep the run from starting just now: ${message}`;
  return `The health check ${name} was not tried: ${message}`;
}

async function forecastUnavailable(client: Client, run: ClusterJob): Promise<string[]> {
  const { spec, status } = run;
  const maxUnavailable = spec.maintenance?.maxUnavailable;
  if (maxUnavailable === undefined) return [];
  // A NodeSetup's run names only the nodes that are behind, but the limit is for all of the NodeSetup's nodes.
  const selected = (await listNodes(client)).filter(selectorOf(pinsOf(run) ? { ...spec, nodeNames: undefined } : spec));
  const out = selected.flatMap((node) => (isUnavailable(node, Date.now()) ? node.name : [])).sort();
  const limit = unavailableLimit(maxUnavailable, selected.length);
  const field = `maxUnavailable (${limit})`;
  if (out.length < limit) {
    const others = out.length > 0 ? `Already out: ${listNames(out)}.` : "No selected node is out.";
    return [`${field} would let the run start just now. ${others}`];
  }
  const mayStart = status?.nodeGroups?.[0]?.nodes.filter((node) => out.includes(node)) ?? [];
  const effect =
    mayStart.length > 0
      ? `would let only nodes that are already out start just now (${listNames(mayStart)})`
      : "would keep the run from taking out a node just now";
  return [`${field} ${effect}: it is used up by ${listNames(out)}.`];
}

async function forecastPassedOver(client: Client, run: ClusterJob): Promise<string[]> {
  const labelSelector = run.spec.maintenance?.waitForPods;
  if (!labelSelector) return [];
  const pods = await ask(client, { about: "pods", labelSelector }).catch(ignoreForbidden);
  if (!pods) return ["waitForPods was not checked: you may not list pods in all namespaces."];
  const busy = plannedNodes(run).filter((node) => pods.has(node));
  if (busy.length === 0) return ["waitForPods would pass over no node just now."];
  return [
    `waitForPods would pass over ${plural(busy.length, "node")} just now:`,
    ...nodeLines(busy.map((node) => [node, pods.get(node)])),
  ];
}

/** It is empty for a run that uses none of the three. `checks` come from `forecastChecks`. */
export async function forecastStart(client: Client, run: ClusterJob, checks: CheckReport[] = []): Promise<string[]> {
  const holds = await Promise.all([forecastUnavailable(client, run), forecastPassedOver(client, run)]);
  return [...checks.map(describeCheck), ...holds.flat()].map(sanitizeLine);
}
