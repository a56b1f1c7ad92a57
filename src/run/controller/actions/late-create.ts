// A create that got no answer may still be on its way, as in a gateway. If we went on at once, it could
// arrive after its node was given up, or after a second create's object has come and gone.

import { hasCode, isOutcomeUnknown } from "../../../kit/index.js";
import { SECOND } from "../../../time/instants.js";

const LONGEST_TRANSIT = 5 * SECOND;

/** Until when a create that has just failed may yet be carried out. A 500 is the API server's own last word. */
export function mayArriveUntil(error: unknown): number {
  return isOutcomeUnknown(error) && !hasCode(error, 500) ? Date.now() + LONGEST_TRANSIT : 0;
}
