import { podSpecOf } from "../../api/fields/template-parts.js";
import { type Client, Pod, UserError } from "../../kit/index.js";
import type { RunManifest } from "../input/manifest.js";
import { missingRights } from "../lookup/rights.js";
import { fetchesFiles } from "../task/fetch-step.js";
import { table } from "../view/layout.js";
import type { RunFetcher } from "./run-fetcher.js";

export type Fetcher = Pick<RunFetcher, "follow" | "finish" | "close">;

// A WebSocket begins as a GET, so unlike kubectl, which can fall back on another protocol, we need `get` as well.
const RIGHTS = [
  { kind: Pod, subresource: "exec", verbs: ["get", "create"] },
  { kind: Pod, verbs: ["list", "watch"] },
];

const NO_FOLDER = "The task fetches files, and they need a place. Add --output-dir FOLDER.";

/** Throws, before anything is created or asked, if the run fetches files and this command could not collect them. */
export async function checkFetch(
  client: Client,
  manifest: RunManifest,
  flags: { detach?: boolean; outputDir?: string },
): Promise<void> {
  if (!fetchesFiles(manifest)) return;
  if (flags.detach) {
    throw new UserError(
      "The task fetches files, and with --detach nobody would collect them. Use --output-dir instead.",
    );
  }
  if (flags.outputDir === undefined) throw new UserError(NO_FOLDER);
  const namespace = manifest.metadata.namespace || client.namespace;
  const lacking = await missingRights(
    client,
    RIGHTS.map((right) => ({ ...right, namespace })),
  );
  if (lacking.length > 0) {
    const lines = [
      "Fetching files needs rights that you lack:",
      ...table(lacking),
      "Ask the cluster's administrator for them.",
    ];
    throw new UserError(lines.join("\n"));
  }
}

/** Undefined if the run fetches nothing. */
export async function fetcherFor(
  client: Client,
  run: Pick<RunManifest, "spec">,
  outputDir: string | undefined,
  signal: AbortSignal,
): Promise<Fetcher | undefined> {
  if (!fetchesFiles(run)) return undefined;
  if (outputDir === undefined) throw new UserError(NO_FOLDER);
  // Most runs fetch nothing, and should not pay for loading this.
  const { RunFetcher } = await import("./run-fetcher.js");
  return new RunFetcher(client, podSpecOf(run.spec), outputDir, signal);
}
