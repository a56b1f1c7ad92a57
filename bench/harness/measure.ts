import type { Cluster } from "./cluster.js";
import type { Workload } from "./workload.js";

/** What one measurement found, such as `{ seconds: 12.5 }`. */
export type Figures = Record<string, number | undefined>;

/** Which controllers to start, and how. */
export interface Programs {
  /** The path of a built `clusterjob`. */
  program: string;
  nodeFlags: string[];
  controllerFlags: string[];
  leaderElect?: boolean;
  /** The full hash of the commit that --baseline names. */
  baseline?: string;
  peerController?: string;
}

/** Measures one subject, once, on a new cluster. */
export type Measure = (cluster: Cluster, workload: Workload, programs: Programs) => Promise<Figures>;

/** NaN if there are no values. */
export function medianOf(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}
