import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { Client } from "../../kit/index.js";

export interface DriveOptions {
  /** Without it, `use` is simply called. */
  standalone?: boolean;
  program: Command;
  signal: AbortSignal;
}

/** Runs the controller for this run alone, while `use` runs and then until the run is cleaned up or gone. */
export async function whileDriving<T>(
  _client: Client,
  _run: ClusterJob,
  { signal }: DriveOptions,
  use: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  return use(signal);
}
