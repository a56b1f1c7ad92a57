import { type Amount, resolveAmount } from "../api/fields/basics/amount.js";
import { awaitedReboot, isReady, type NodeView } from "./view.js";

/** Out of service, or about to be: not Ready, cordoned by anyone, or past the check of some run's maintenance. */
export function isUnavailable(node: NodeView, now: number): boolean {
  const isMaintained = node.claim !== undefined && node.claim.step !== "Checking";
  return !isReady(node) || node.unschedulable || isMaintained || awaitedReboot(node, now) !== undefined;
}

/** A percentage rounds down, but never to 0, at which no node could ever start. */
export function unavailableLimit(maxUnavailable: Amount, selected: number): number {
  return Math.max(1, resolveAmount(maxUnavailable, selected, Math.floor));
}
