import type { ClusterJob } from "../../api/cluster-job.js";
import { podSpecOf } from "../../api/fields/template-parts.js";
import { type Client, UserError } from "../../kit/index.js";
import type { RunManifest } from "../input/manifest.js";
import { fetchedPathsOf } from "../task/fetch-step.js";
import type { RunFetcher } from "./run-fetcher.js";

export type Fetcher = Pick<RunFetcher, "follow" | "warnings" | "finish" | "close">;

// A WebSocket begins as a GET, so unlike kubectl, which can fall back on another protocol, we need `get` as well.
const RIGHTS = [
  { verb: "get", resource: "pods", subresource: "exec" },
  { verb: "create", resource: "pods", subresource: "exec" },
  { verb: "list", resource: "pods" },
  { verb: "watch", resource: "pods" },
];

const NO_FOLDER = "The task fetches files, and they need a place. Add --output-dir FOLDER.";

/** Whether the run's tasks succeed only while a command collects their files. */
export function fetchesFiles({ spec }: Pick<RunManifest | ClusterJob, "spec">): boolean {
  return fetchedPathsOf(podSpecOf(spec)).length > 0;
}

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
  const lacking = await Promise.all(
    RIGHTS.map(async (right) => {
      const { status } = await client.request<{ status: { allowed: boolean } }>({
        method: "POST",
        path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        body: { spec: { resourceAttributes: { ...right, namespace } } },
      });
      return status.allowed ? [] : `${right.verb} ${[right.resource, right.subresource ?? []].flat().join("/")}`;
    }),
  );
  if (lacking.flat().length > 0) {
    throw new UserError(
      `Fetching files needs rights that you lack in namespace ${namespace}: ${lacking.flat().join(", ")}.\nAsk the cluster's administrator for them.`,
    );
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
