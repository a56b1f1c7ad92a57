import { type Client, UserError } from "../../kit/index.js";
import type { RunManifest } from "../input/manifest.js";

export function refuseMaintenance({ spec }: { spec: { maintenance?: unknown } }): void {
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
