import { buildRelease } from "../../test/support/released.js";
import type { Measure } from "../harness/measure.js";
import { measureProduct } from "./product.js";

/** Measures the released commit's controller, with today's CRDs and roles. The build is cached, and is not timed. */
export const measureReleased: Measure = async (cluster, workload, programs) => {
  const { program } = await buildRelease();
  return measureProduct(cluster, workload, { ...programs, program });
};
