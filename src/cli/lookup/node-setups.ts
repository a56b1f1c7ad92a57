import { ClusterJob } from "../../api/cluster-job.js";
import { NodeSetup } from "../../api/node-setup.js";
import { type Client, controllerOf, type ObjectRef, UserError } from "../../kit/index.js";
import { viewSetupRun } from "../../setup/state/run-view.js";

/** Reads a NodeSetup again. Rejects if it is gone, even if another has taken its name. */
export async function rereadSetup(client: Client, { metadata }: NodeSetup): Promise<NodeSetup> {
  const setup = await client.find(NodeSetup, metadata);
  if (setup?.metadata.uid !== metadata.uid) throw new UserError(`NodeSetup ${metadata.name} was deleted.`);
  return setup;
}

/** A NodeSetup as `nextCommand` should name it. */
export function withKindInName({ name, namespace }: ObjectRef): { metadata: ObjectRef } {
  return { metadata: { name: `nsu/${name}`, namespace } };
}

/** The NodeSetup that owns the run, as `nextCommand` should name it. */
export function owningSetup(run: ClusterJob): { metadata: ObjectRef } | undefined {
  const owner = controllerOf(run, NodeSetup);
  return owner && withKindInName({ name: owner.name, namespace: run.metadata.namespace });
}

export async function activeRollout(client: Client, { metadata, status }: NodeSetup): Promise<ClusterJob | undefined> {
  // If there is a rollout, status lists it first.
  const [name] = status?.active ?? [];
  const run = name === undefined ? undefined : await client.find(ClusterJob, { name, namespace: metadata.namespace });
  return run && viewSetupRun(run).details?.purpose.lane === "rollout" ? run : undefined;
}

/** False until the controller has seen the latest edit. */
export function hasCurrentStatus({ metadata, status }: NodeSetup): boolean {
  return status?.observedGeneration === metadata.generation;
}

/** Which of the three conditions holds. */
export function stateOfSetup(setup: NodeSetup): "Ready" | "Reconciling" | "Stalled" {
  const type = hasCurrentStatus(setup) && setup.status?.conditions?.find(({ status }) => status === "True")?.type;
  return type === "Ready" || type === "Stalled" ? type : "Reconciling";
}
