import { expect, it } from "vitest";
import { createCommandTree } from "./command-tree.js";

it("lists every command under a heading of its kind, within 80 columns", () => {
  const program = createCommandTree();
  let help = "";
  program.configureOutput({ writeOut: (text) => (help += text), getOutHelpWidth: () => 80 }).outputHelp();
  const under = (heading) =>
    help
      .split(`\n${heading}\n`)[1]
      .split("\n\n")[0]
      .match(/(?<=^ {2})\S+/gm);
  expect(under("Look at runs:")).toEqual(["status", "logs", "report"]);
  expect(under("Other commands:")).toEqual(["convert", "kit", "completion", "help"]);
  expect(help).not.toMatch(/^Commands:|__complete|.{81}/m);
});
