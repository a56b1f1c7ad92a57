import { setTimeout } from "node:timers/promises";
import type { Command } from "commander";
import type { KindName } from "./cluster-names.js";
import { type Position, positionIn } from "./position.js";
import { type Candidate, type Suggestions, suggest } from "./suggest.js";
import { expandWord } from "./words.js";

const CLUSTER_DEADLINE_MS = 3000;

/**
 * Prints what may complete the last of the words, and ends the process. The format is the one that kubectl expects of
 * a plugin: a line for each value, with a tab before its description, then a line that says whether to offer files.
 */
export async function answerTab(program: Command, words: string[]): Promise<void> {
  // Under kubectl, standard input is the terminal. A credential plugin must not ask questions on it.
  process.stdin.isTTY = false;
  const position = positionIn(program, words);
  const suggestions = position ? await suggest(position, (kinds) => namesInTime(program, position, kinds)) : [];
  // Do not wait for a request or a credential plugin that has missed the deadline.
  process.stdout.write(format(suggestions), () => process.exit(0));
}

/** No names, and no error, if the cluster is away or refuses: anything printed would land in the user's line. */
async function namesInTime(program: Command, { values }: Position, kinds: KindName[]): Promise<Candidate[]> {
  const { clusterNames } = await import("./cluster-names.js");
  const [kubeconfig, context, namespace] = ["kubeconfig", "context", "namespace"]
    .map((flag) => values.get(flag))
    .map((value) => value && expandWord(value));
  const userAgent = `${program.name()}/${program.version()} (completion)`;
  const names = clusterNames({ kubeconfig, context, namespace, userAgent }, kinds).catch(() => []);
  return Promise.race([names, setTimeout(CLUSTER_DEADLINE_MS, [])]);
}

function format(suggestions: Suggestions): string {
  if (suggestions === "files") return ":0\n";
  if (suggestions === "folders") return ":16\n";
  const lines = suggestions.map(({ value, description }) =>
    description ? `${value}\t${description}\n` : `${value}\n`,
  );
  return `${lines.join("")}:4\n`;
}
