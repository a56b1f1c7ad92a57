import type { CheckState, HealthCheck } from "../../api/fields/health.js";
import type { DaemonSet, Deployment, StatefulSet } from "../../kit/index.js";
import { SECOND } from "../../time/instants.js";
import { listNames } from "../status/messages.js";
import { ifRecent, type Query } from "../task/polls.js";
import type { Action } from "../task/task.js";
import type { CheckFacts, CheckUpdate } from "./facts.js";

export type Workload = Deployment | StatefulSet | DaemonSet;

interface Counts {
  spec?: { replicas?: number; selector?: unknown };
  status?: {
    observedGeneration?: number;
    availableReplicas?: number;
    numberAvailable?: number;
    desiredNumberScheduled?: number;
  };
}

function faultOf(workload: Workload): string | undefined {
  const { spec, status = {} }: Counts = workload;
  if ((status.observedGeneration ?? 0) < (workload.metadata?.generation ?? 0))
    return "has no status for its latest spec";
  const wanted = status.desiredNumberScheduled ?? spec?.replicas ?? 0;
  const available = status.numberAvailable ?? status.availableReplicas ?? 0;
  return available < wanted ? `has ${available} of ${wanted} available` : undefined;
}

/** A sentence for each workload that is not whole, by its kind and name. Having no workload at all is a fault too. */
export function faultsIn(workloads: readonly Workload[], namespace: string): Map<string, string> {
  if (workloads.length === 0) return new Map([["", `no Deployment, StatefulSet or DaemonSet in ${namespace} matches`]]);
  const faults = new Map<string, string>();
  for (const workload of workloads) {
    const name = `${workload.kind} ${namespace}/${workload.metadata?.name}`;
    const fault = faultOf(workload);
    if (fault) faults.set(name, `${name} ${fault}`);
  }
  return faults;
}

/** The hold is counted in the controller's memory, so it begins again after a restart. */
export function followWorkloads(
  { namespace, labelSelector }: NonNullable<HealthCheck["workloads"]>,
  { id, name, since, ...stored }: CheckState,
  { check, task, findings, now }: CheckFacts,
): CheckUpdate {
  const query: Query = { about: "workloads", namespace: namespace ?? task.owner.namespace ?? "", labelSelector };
  const actions: Action[] = [{ type: "poll", id, query }];
  const known = { id, name, since };
  const latest = findings.get(id);
  if (latest && latest.clearSince === undefined) {
    const message = `${latest.error ?? listNames([...latest.found.values()])}.`;
    return { next: { ...known, state: "Unhealthy", message }, unhealthyAt: latest.at, actions };
  }
  const { at, clearSince } = ifRecent(latest, now) ?? {};
  if (at === undefined || clearSince === undefined) {
    return { next: stored.state === "Unhealthy" ? { ...known, ...stored } : { ...known, state: "Checking" }, actions };
  }
  return { next: { ...known, state: at - clearSince >= check.holdSeconds * SECOND ? "Passed" : "Holding" }, actions };
}
