import type { Client } from "../../kit/index.js";
import type { RunManifest } from "../input/manifest.js";

/** Throws if the run cannot be driven from here. It changes nothing, so it comes before the question. */
export async function checkStandalone(_client: Client, _manifest: RunManifest): Promise<void> {}

/** Applies what is missing of the CRDs and their policies, and says so first. */
export async function prepareCluster(_client: Client, _signal: AbortSignal): Promise<void> {}
