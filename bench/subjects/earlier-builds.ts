// Earlier controllers run with today's CRDs and roles. Their builds are cached, and are not timed.

import { buildCommit, RELEASED_COMMIT } from "../../test/support/released.js";
import type { Measure, Programs } from "../harness/measure.js";

export const EARLIER_BUILDS = ["released", "baseline"];

function ofCommit(measure: Measure, commitOf: (programs: Programs) => string | undefined): Measure {
  return async (cluster, workload, programs) => {
    const commit = commitOf(programs);
    if (!commit) throw new Error("There is no baseline.");
    const { program } = await buildCommit(commit);
    return measure(cluster, workload, { ...programs, program });
  };
}

/** The subjects of a scenario that needs something that the released commit lacks. --baseline names the baseline. */
export const withBaseline = (measure: Measure) => ({
  product: measure,
  baseline: ofCommit(measure, ({ baseline }) => baseline),
});

export const withEarlierBuilds = (measure: Measure) => ({
  ...withBaseline(measure),
  released: ofCommit(measure, () => RELEASED_COMMIT),
});
