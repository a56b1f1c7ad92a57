// Finds the wait with which a run-once DaemonSet keeps its pod from restarting. It knows the usual spellings and does
// not parse shell: a script that it does not recognise is left alone.
import { posix } from "node:path";
import type { Container } from "../task/steps.js";

const BIN = "(?:exec +)?(?:/usr)?(?:/bin/|/)?";
const SLEEP = String.raw`${BIN}sleep +(?<time>inf(?:inity)?|\d+[smhd]?)`;
const BLOCK = String.raw`(?:${SLEEP}|${BIN}tail +-[fF] +/dev/null|${BIN}pause)(?: *& *wait(?: +\$+!)?)?`;
const NEXT = String.raw`[ \t]*[;\n]\s*`;
// An echo that writes no file and runs no command.
const ECHO = String.raw`echo [^;\n<>|&(\x60]*`;
const PAUSE = String.raw`${BIN}sleep +[\w.]+(?: *& *wait(?: +\$+!)?)?`;
const LOOP = String.raw`while +(?:true|/bin/true|:|\[ (?:1|true) \])${NEXT}do\s+(?:${ECHO}[;\n]\s*)?${PAUSE}${NEXT}done`;
const CLOSING_WAIT = new RegExp(String.raw`(?<=^|[;\n]|&&)[ \t]*(?:${LOOP}|${BLOCK})[ \t]*;?(?:[ \t]+#.*)?$`, "g");

// No wait is longer than this. Searching only so far back keeps the search quick in a script of any size.
const LONGEST_WAIT = 400;
const SECONDS: Record<string, number> = { m: 60, h: 3600, d: 86_400 };
// A shorter sleep after some work is more likely a way to repeat that work.
const LEAST_SECONDS = 3600;

const PAUSE_IMAGE = /(^|\/)(mirrored-)?pause(-(amd64|arm64))?([:@][^/]*)?$/;
// A trap that only lets the wait end promptly.
const IDLE_TRAP = /^\s*trap +(['"]?)(:|true|exit( \d+)?|)\1( +\w+)+$/;
const SHELL = /^(ba|a|da|z)?sh$/;
// Any other program before the shell may do work of its own.
const PLAIN_WRAPPER = /^(nsenter|chroot|env|tini|dumb-init)$/;

/** Splits a script into its work and its closing wait. The work is empty if the script only waits. */
export function splitScript(script: string): { work: string; wait: string } | undefined {
  const lines = script.split("\n");
  const code = lines
    .slice(0, lines.findLastIndex((line) => /^\s*[^\s#]/.test(line)) + 1)
    .join("\n")
    .trimEnd();
  CLOSING_WAIT.lastIndex = Math.max(0, code.length - LONGEST_WAIT);
  const match = CLOSING_WAIT.exec(code);
  if (!match) return undefined;

  const before = code.slice(0, match.index);
  // The wait is in a comment, or a comment stands between it and an operator.
  if (/(^|\s)#.*$|[|&](\s+#.*(?=\n))+\s*$/.test(before.slice(-LONGEST_WAIT))) return undefined;

  let work = before.trimEnd();
  if (work.endsWith("\\") && /(&&|;)[ \t]*\\$/.test(work.slice(-LONGEST_WAIT))) work = work.slice(0, -1).trimEnd();
  if (/(&&|(?<!\\);)$/.test(work)) work = work.replace(/(&&|;)$/, "").trimEnd();
  if (work.endsWith("\\") && code.slice(work.length).trimStart().startsWith("&&")) work = work.slice(0, -1).trimEnd();
  // The wait is part of a longer command, or it keeps a background process alive.
  if (/[|&\\]$/.test(work)) return undefined;
  if (IDLE_TRAP.test(work)) work = "";

  const time = match.groups?.time ?? "";
  if (work && Number.parseInt(time, 10) * (SECONDS[time.slice(-1)] ?? 1) < LEAST_SECONDS) return undefined;
  return { work: work && script.endsWith("\n") ? `${work}\n` : work, wait: match[0].trim() };
}

/** Where the script of `sh -c` is, also after a prefix such as nsenter. Without a command, the shell is the image's. */
function scriptIndex(words: string[], hasCommand: boolean): number | undefined {
  const shell = words.findIndex((word) => SHELL.test(posix.basename(word)));
  if (shell < 0 && hasCommand) return undefined;
  const flag = words.findIndex((word, index) => index > shell && /^-(?=[a-z]{1,9}$).*c/.test(word));
  const script = words.findIndex((word, index) => index > flag && !word.startsWith("-") && word !== "pipefail");
  return flag < 0 || script < 0 ? undefined : script;
}

/** Whether a wait is left in the middle of a script, as in `if already_done; then sleep infinity; fi`. */
export function hasInnerWait(script: string): boolean {
  return new RegExp(LOOP).test(script) || /\bsleep +(inf|\d{5}|\d+[hd])|\btail +-[fF] +\/dev\/null/.test(script);
}

/** If the container ends by waiting: that wait, and the container without it unless it does nothing else. */
export function withoutWait(container: Container): { wait: string; working?: Container; script?: string } | undefined {
  const { image = "", command = [], args = [] } = container;
  const words = [...command, ...args];
  if (words.length === 0) return PAUSE_IMAGE.test(image) ? { wait: image } : undefined;

  const index = scriptIndex(words, command.length > 0);
  const parts = splitScript(index === undefined ? words.join(" ") : (words[index] ?? ""));
  if (!parts) return undefined;
  if (index === undefined) return parts.work ? undefined : { wait: parts.wait };
  if (!parts.work) {
    const program = posix.basename(command[0] ?? "sh");
    return SHELL.test(program) || PLAIN_WRAPPER.test(program) ? { wait: parts.wait } : undefined;
  }
  const edited =
    index < command.length
      ? { command: command.with(index, parts.work) }
      : { args: args.with(index - command.length, parts.work) };
  return { wait: parts.wait, working: { ...container, ...edited }, script: parts.work };
}
