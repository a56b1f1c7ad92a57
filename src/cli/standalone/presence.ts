import { Lease } from "../../kit/core/builtins.js";
import type { Client, ObjectRef } from "../../kit/index.js";
import { listDeployments } from "../../kit/install/deployment.js";
import { serviceAccountOf } from "../../kit/install/objects.js";
import { operator } from "../../operator.js";
import { SECOND } from "../../time/instants.js";
import { ignoreUnavailable } from "../lookup/errors.js";

/** Starts the name under which a --standalone command holds the Lease. */
export const STANDALONE_HOLDER = "standalone:";

export interface Presence {
  /** The Lease that the operator uses, or would use. */
  lease: Required<ObjectRef>;
  /** A controller for all runs is at work: the installed one, or `clusterjob controller`. */
  isRunning: boolean;
}

/** What the user may not read counts as absent. */
export async function findOperator(client: Client): Promise<Presence> {
  const [deployment] = (await listDeployments(client, operator, { allowStale: true }).catch(ignoreUnavailable)) ?? [];
  const { namespace = serviceAccountOf(operator).namespace } = deployment?.metadata ?? {};
  const lease = { name: operator.name, namespace };
  if (deployment?.status?.readyReplicas) return { lease, isRunning: true };
  const { spec = {} } = (await client.get(Lease, lease).catch(ignoreUnavailable)) ?? {};
  const { holderIdentity: holder, renewTime = "", leaseDurationSeconds = 0 } = spec;
  // This compares two machines' clocks, which is safe here: only the election decides who may act.
  const isRenewed = Date.parse(renewTime) + leaseDurationSeconds * SECOND > Date.now();
  return { lease, isRunning: Boolean(holder && !holder.startsWith(STANDALONE_HOLDER) && isRenewed) };
}
