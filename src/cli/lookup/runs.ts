import type { Command } from "commander";
import { ClusterJob } from "../../api/cluster-job.js";
import type { ConnectOptions } from "../../kit/client/kubeconfig.js";
import { ApiError, type Client, hasCode, isNotFound, type Kind, type ObjectRef, UserError } from "../../kit/index.js";
import { shellWord } from "../task/shell-word.js";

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

export async function getRun(client: Client, name: string): Promise<ClusterJob> {
  try {
    return await client.get(ClusterJob, { name }).catch((error) => explainMissingCrd(error, client));
  } catch (error) {
    if (!isNotFound(error)) throw error;
    throw new UserError(
      `There is no ClusterJob "${name}" in namespace ${client.namespace}.\nList the runs with \`clusterjob status -A\`.`,
    );
  }
}

/** A command about this object, ready to paste: it repeats the flags that chose the cluster. */
export function nextCommand(
  program: Command,
  { metadata }: { metadata: ObjectRef },
  verb: string,
  ...flags: string[]
): string {
  const words = [metadata.name, ...flags, "-n", metadata.namespace ?? "default"];
  return [program.name(), verb, ...words.map(shellWord), ...clusterFlags(program)].join(" ");
}

/** The flags that chose the cluster, quoted for a shell. kubectl takes them too. */
export function clusterFlags(program: Command): string[] {
  const { kubeconfig, context } = program.opts<ConnectOptions>();
  return [...(context ? ["--context", context] : []), ...(kubeconfig ? ["--kubeconfig", kubeconfig] : [])].map(
    shellWord,
  );
}
