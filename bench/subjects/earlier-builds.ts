// Earlier controllers run with today's CRDs and roles. Their builds are cached, and are not timed.

import { buildCommit, RELEASED_COMMIT } from "../../test/support/released.js";
import type { Measure } from "../harness/measure.js";
import { measureProduct } from "./product.js";

export const measureReleased: Measure = async (cluster, workload, programs) => {
  const { program } = await buildCommit(RELEASED_COMMIT);
  return measureProduct(cluster, workload, { ...programs, program });
};

/** Measures the commit that --baseline names. */
export const measureBaseline: Measure = async (cluster, workload, programs) => {
  if (!programs.baseline) throw new Error("There is no baseline.");
  const { program } = await buildCommit(programs.baseline);
  return measureProduct(cluster, workload, { ...programs, program });
};
