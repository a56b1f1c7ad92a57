import { realNodesUnavailable } from "../../src/sandbox/sandbox.js";
import { describeUnless } from "./describe-unless.js";

/** A suite that needs real nodes. Without them it is skipped with a notice, except in CI, where it fails. */
export function describeOnRealNodes(name: string, body: () => void): void {
  describeUnless(realNodesUnavailable(), name, body);
}
