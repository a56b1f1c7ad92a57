import type { Command, Option } from "commander";
import { addLateFlags } from "../../kit/commands/operator-flags.js";
import type { KindName } from "./cluster-names.js";
import type { Position } from "./position.js";

export interface Candidate {
  value: string;
  description?: string;
}

/** The shell itself knows best how to offer and quote files and folders. */
export type Suggestions = Candidate[] | "files" | "folders";

type ListNames = (kinds: KindName[]) => Promise<Candidate[]>;

const EVERY_KIND: KindName[] = ["ClusterJob", "ClusterCronJob", "NodeSetup"];
const STEERABLE: KindName[] = ["ClusterJob", "NodeSetup"];

/** What each command's `<name>` names. A command that is not listed takes all three kinds. */
const NAMED_BY: Record<string, KindName[]> = {
  pause: STEERABLE,
  resume: STEERABLE,
  approve: STEERABLE,
  retry: STEERABLE,
  cancel: ["ClusterJob"],
  rerun: ["ClusterJob"],
  trigger: ["ClusterCronJob"],
  "restart-node": ["Node"],
};

// Values with other characters are left out. Then none needs quoting, and kubectl's scripts, which evaluate values, are safe.
const PLAIN_WORD = /^[\w./,-]+$/;

/** What may follow at the position. `listNames` is called only where names from the cluster belong. */
export async function suggest(position: Position, listNames: ListNames): Promise<Suggestions> {
  const { command, option, typed } = position;
  let all: Suggestions;
  if (option) all = await valuesOf(option, typed, listNames);
  else if (typed.startsWith("-")) all = await flagsOf(command);
  else all = await argumentsAt(position, listNames);
  return typeof all === "string" ? all : all.filter(({ value }) => value.startsWith(typed) && PLAIN_WORD.test(value));
}

async function flagsOf(command: Command): Promise<Candidate[]> {
  await addLateFlags(command);
  const help = command.createHelp();
  const flags = [...help.visibleOptions(command), ...help.visibleGlobalOptions(command)];
  return flags.map(({ long, short, description }) => ({ value: long ?? short ?? "", description }));
}

/** What a flag takes is read from how it is declared, such as `--script <file>`, so a new flag needs nothing here. */
async function valuesOf({ flags, argChoices }: Option, typed: string, listNames: ListNames): Promise<Suggestions> {
  if (argChoices) return argChoices.map((value) => ({ value }));
  if (/<(file|tar)(\.\.\.)?>/.test(flags)) return "files";
  if (flags.includes("<folder>")) return "folders";
  // What follows the colon is a path on the nodes.
  if (flags.includes("<src:dest>")) return typed.includes(":") ? [] : "files";
  if (/-namespace <|<namespace>/.test(flags)) return listNames(["Namespace"]);
  if (/--node <|--(nodes|exclude) <a,b>/.test(flags)) return furtherNodes(typed, [], listNames);
  return [];
}

async function argumentsAt({ command, args, typed }: Position, listNames: ListNames): Promise<Candidate[]> {
  if (command.commands.length > 0) {
    const commands = args.length === 0 ? command.createHelp().visibleCommands(command) : [];
    return commands.map((each) => ({ value: each.name(), description: each.summary() || each.description() }));
  }
  const argument = command.registeredArguments.find(({ variadic }, index) => variadic || index === args.length);
  if (argument?.argChoices) return argument.argChoices.map((value) => ({ value }));
  if (argument?.name() === "name") return listNames(NAMED_BY[command.name()] ?? EVERY_KIND);
  if (argument?.name() === "nodes") return furtherNodes(typed, args.slice(1), listNames);
  return [];
}

/** Completes the last name in `a,b,c`, with the nodes that are not named yet. */
async function furtherNodes(typed: string, earlier: string[], listNames: ListNames): Promise<Candidate[]> {
  const start = typed.slice(0, typed.lastIndexOf(",") + 1);
  const named = new Set([...earlier, start].flatMap((list) => list.split(",")));
  const nodes = await listNames(["Node"]);
  return nodes.filter(({ value }) => !named.has(value)).map(({ value }) => ({ value: start + value }));
}
