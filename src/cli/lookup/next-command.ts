import type { Command } from "commander";
import type { ConnectOptions } from "../../kit/client/kubeconfig.js";
import type { ObjectRef } from "../../kit/index.js";
import { shellWord } from "../task/shell-word.js";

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
