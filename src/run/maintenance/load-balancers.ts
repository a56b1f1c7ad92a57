import type { Maintenance } from "../../api/fields/maintenance.js";
import { SECOND } from "../../time/instants.js";
import { RUNNING } from "../status/results.js";
import type { NodeUpdate } from "../task/task.js";
import { hasLostCordon, type StepFacts, UNCORDONED, wantsCordon } from "./facts.js";

/** The write that began this step has set the label. Nothing tells us when the load balancers have acted on it. */
export function awaitLoadBalancers(
  { delaySeconds }: NonNullable<Maintenance["excludeFromLoadBalancers"]>,
  { node, maintenance, now }: StepFacts,
): NodeUpdate {
  // Otherwise the next step would put back a cordon that a person has lifted.
  if (wantsCordon(maintenance) && hasLostCordon(node)) return { result: UNCORDONED };
  const end = node.claim.since + delaySeconds * SECOND;
  return now < end ? { result: RUNNING, wakeAt: end } : { result: { state: "Succeeded" } };
}
