// Every `run` loads this file and prepare.ts. They load the controller only for --standalone.

import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { Client } from "../../kit/index.js";
import { refuseMaintenance } from "./prepare.js";

export interface DriveOptions {
  /** Without it, `use` is simply called. */
  standalone?: boolean;
  program: Command;
  signal: AbortSignal;
}

/** Runs the controller for this run alone, while `use` runs and then until the run is cleaned up or gone. */
export async function whileDriving<T>(
  client: Client,
  run: ClusterJob,
  { standalone, program, signal }: DriveOptions,
  use: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  if (!standalone) return use(signal);
  refuseMaintenance(run);
  const { driveToEnd } = await import("./to-end.js");
  return driveToEnd(client, run, { program, signal }, use);
}
