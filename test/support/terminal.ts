import { spawn } from "node:child_process";
import { stripVTControlCharacters } from "node:util";
import { vi } from "vitest";
import { shellWord } from "../../src/cli/task/shell-word.js";
import { programPath } from "./cli.js";

/**
 * Starts the built program on a pseudo-terminal, through `script` of util-linux. With `input`, standard input is a
 * pipe that carries it. `raw` gives all that the terminal was sent, and `text` the same without escape sequences.
 */
export function startOnTerminal(args, { kubeconfig, input }) {
  const program = [process.execPath, programPath(), ...args].map(shellWord).join(" ");
  const pipe = input === undefined ? "exec" : `printf %s ${shellWord(input)} |`;
  const child = spawn("script", ["-qefc", `stty cols 100 rows 30; ${pipe} ${program}`, "/dev/null"], {
    env: { PATH: process.env.PATH, SHELL: "/bin/sh", TERM: "xterm-256color", KUBECONFIG: kubeconfig },
  });
  let raw = "";
  child.stdout.setEncoding("utf8").on("data", (chunk) => {
    raw += chunk;
  });
  const text = () => stripVTControlCharacters(raw).replaceAll("\r", "");
  let seen = 0;
  return {
    raw: () => raw,
    text,
    type: (keys) => child.stdin.write(keys),
    /** Waits for these words, after those of the call before. Resolves with what came in between. */
    shows: (words) =>
      vi.waitFor(
        () => {
          const [from, at] = [seen, text().indexOf(words, seen)];
          if (at < 0) throw new Error(`Never saw "${words}" in:\n${text().slice(seen).slice(-2000)}`);
          seen = at + words.length;
          return text().slice(from, at);
        },
        { timeout: 90_000, interval: 50 },
      ),
    code: new Promise((resolve, reject) => child.on("error", reject).on("close", resolve)),
    stop: () => void child.kill(),
  };
}
