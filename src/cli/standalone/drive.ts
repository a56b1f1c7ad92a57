// What other commands call. Every `run` loads this file, so it loads the controller only for --standalone.

import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import { type Client, UserError } from "../../kit/index.js";
import type { RunManifest } from "../input/manifest.js";

interface DriveOptions {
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

function refuseMaintenance({ spec }: { spec: { maintenance?: unknown } }): void {
  if (!spec.maintenance) return;
  throw new UserError(
    "--standalone does not drive a run with maintenance: if this machine slept, nodes would stay drained.\n" +
      "Install the operator with `clusterjob install`, and leave out --standalone.",
  );
}

/** Throws if the run cannot be driven from here. It changes nothing, so it comes before the question. */
export async function checkStandalone(client: Client, manifest: RunManifest): Promise<void> {
  refuseMaintenance(manifest);
  const { checkNewRun } = await import("./requirements.js");
  await checkNewRun(client, manifest);
}

/** Applies what is missing of the CRDs and their policies, and says so first. */
export async function prepareCluster(client: Client, signal: AbortSignal): Promise<void> {
  const { applyMissingCrds } = await import("./requirements.js");
  await applyMissingCrds(client, signal);
}
