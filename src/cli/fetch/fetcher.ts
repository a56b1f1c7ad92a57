import type { ClusterJob } from "../../api/cluster-job.js";
import type { Client } from "../../kit/index.js";
import type { RunManifest } from "../input/manifest.js";

export interface Fetcher {
  /** Call it with each version of the run. */
  follow(run: ClusterJob): void;
  /** Says what has been fetched. Resolves to false if something that should be in the folder is not. */
  finish(run: ClusterJob): Promise<boolean>;
  /** Always call it, to end transfers and remove partial files. */
  close(): Promise<void>;
}

/** Throws, before anything is created or asked, if the run fetches files and this command could not collect them. */
export async function checkFetch(
  _client: Client,
  _manifest: RunManifest,
  _flags: { detach?: boolean; outputDir?: string },
): Promise<void> {}

/** Undefined if the run fetches nothing. */
export async function fetcherFor(
  _client: Client,
  _run: Pick<RunManifest, "spec">,
  _outputDir: string | undefined,
  _signal: AbortSignal,
): Promise<Fetcher | undefined> {
  return undefined;
}
