import type { Command, Option } from "commander";

/** Where the cursor is in the tree of commands. */
export interface Position {
  command: Command;
  /** The command's arguments before the cursor. */
  args: string[];
  /** The flags' values before the cursor, by commander's name for each flag. */
  values: Map<string, string>;
  /** The flag whose value is being typed, if any. */
  option?: Option;
  /** What has been typed of the word, without a leading `--flag=`. */
  typed: string;
}

/**
 * Follows the words down the tree; the last is the one at the cursor. After `--` there is nothing to complete, and no
 * position. Commander's own parser is of no use here: it stops at an unfinished line, and runs each flag's parser.
 */
export function positionIn(program: Command, words: string[]): Position | undefined {
  const position: Position = { command: program, args: [], values: new Map(), typed: words.at(-1) ?? "" };
  for (const word of words.slice(0, -1)) {
    const { command, args, values, option } = position;
    position.option = undefined;
    if (option && takes(option, word)) values.set(option.attributeName(), word);
    else if (word === "--") return undefined;
    else if (/^-./.test(word)) {
      const flag = readFlag(command, word);
      if (flag?.value === undefined) position.option = flag?.option;
      else values.set(flag.option.attributeName(), flag.value);
    } else {
      const subcommand = args.length === 0 && command.commands.find((each) => each.name() === word);
      if (subcommand) position.command = subcommand;
      // `help` takes the name of a command.
      else if (word !== "help" || command.commands.length === 0) args.push(word);
    }
  }
  if (position.option && takes(position.option, position.typed)) return position;
  const flag = position.typed.startsWith("--") ? readFlag(position.command, position.typed) : undefined;
  if (flag?.value === undefined) return { ...position, option: undefined };
  return { ...position, option: flag.option, typed: flag.value };
}

function takes(option: Option, word: string): boolean {
  return option.required || !word.startsWith("-");
}

/** The flag in `--flag`, `--flag=value`, `-f`, `-fvalue` or `-Af` that takes a value, if there is one. */
function readFlag(command: Command, word: string): { option: Option; value?: string } | undefined {
  const [, long, value] = /^(--[^=]*)(?:=(.*))?$/s.exec(word) ?? [];
  const names = long ? [long] : [...word.slice(1)].map((letter) => `-${letter}`);
  for (const [index, name] of names.entries()) {
    const option = findOption(command, name);
    if (option?.required || option?.optional)
      return { option, value: long ? value : word.slice(index + 2) || undefined };
  }
  return undefined;
}

function findOption(command: Command, name: string): Option | undefined {
  const own = command.options.find(({ long, short }) => name === long || name === short);
  return own ?? (command.parent ? findOption(command.parent, name) : undefined);
}
