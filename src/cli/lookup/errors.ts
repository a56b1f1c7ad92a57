import { ClusterJob } from "../../api/cluster-job.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import {
  ApiError,
  type Client,
  hasCode,
  isForbidden,
  isNotFound,
  type Kind,
  type KubeObject,
  type Stored,
  UserError,
} from "../../kit/index.js";

/** Rethrows the error, with a clearer message if it means that the CRD is missing. */
export function explainMissingCrd(error: unknown, client: Client, { kind }: Kind = ClusterJob): never {
  // A 404 for a missing object or namespace has its name in `details`. A 404 for a missing CRD has none.
  if (!(error instanceof ApiError && isNotFound(error) && !error.details?.name)) throw error;
  const otherWay = kind === ClusterJob.kind ? ", or start a run with --standalone, which needs no operator" : "";
  throw new UserError(
    `${kind} is not installed in context ${client.context}.\nRun \`clusterjob install\` first${otherWay}.`,
  );
}

/** For a kind that a command can do without: the user may not read it, or its CRD is not installed. */
export function ignoreUnavailable(error: unknown): undefined {
  if (!hasCode(error, 403, 404)) throw error;
}

/** For a kind that a command can do without, if the user may not read it. */
export function ignoreForbidden(error: unknown): undefined {
  if (!isForbidden(error)) throw error;
}

/** The object of this name in the client's namespace. If there is none, the error says how to list them. */
export async function getOrExplain<T extends KubeObject>(
  client: Client,
  kind: Kind<T, KubeObject>,
  name: string,
): Promise<Stored<T>> {
  try {
    return await client.get(kind, { name }).catch((error) => explainMissingCrd(error, client, kind));
  } catch (error) {
    if (!isNotFound(error)) throw error;
    const cause = sanitizeLine(`There is no ${kind.kind} "${name}" in namespace ${client.namespace}.`);
    throw new UserError(
      `${cause}\nList ${kind.kind === ClusterJob.kind ? "the runs" : "them"} with \`clusterjob status -A\`.`,
    );
  }
}
