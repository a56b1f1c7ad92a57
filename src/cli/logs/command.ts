import { type Command, Option } from "commander";
import { interruption } from "../../kit/commands/interruption.js";
import { examples } from "../../kit/commands/program.js";
import { withClient } from "../../kit/commands/with-client.js";

interface LogsFlags {
  node?: string[];
  failed?: boolean;
  follow?: boolean;
  dedupe?: boolean;
  outputDir?: string;
}

export function addLogsCommand(program: Command): void {
  const addNodes = (value: string, earlier: string[] = []) => [...earlier, ...value.split(",")];
  program
    .command("logs")
    .description("print every node's log, with the node as prefix")
    .argument("<name>", "the run")
    .option("--node <name>", "only this node (may be repeated)", addNodes)
    .option("--failed", "only the nodes that failed")
    .option("-f, --follow", "print lines as they come, until the run ends")
    .addOption(new Option("--dedupe", "print identical logs once").conflicts(["follow", "outputDir"]))
    .option("--output-dir <directory>", "save each log there as NODE.log, instead of printing it")
    .addHelpText("after", examples(program, "logs audit --dedupe", "logs audit --failed --output-dir reports"))
    .action(async (name: string, { node: nodes, ...flags }: LogsFlags) => {
      const [{ getRun }, { showLogs }] = await Promise.all([import("../lookup/runs.js"), import("./show.js")]);
      await withClient(program, async (client) => {
        const run = await getRun(client, name);
        if (!(await showLogs(client, run, { ...flags, nodes, signal: interruption() }))) process.exitCode = 2;
      });
    });
}
