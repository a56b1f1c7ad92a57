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
    .argument("<name>", "the run, or nsu/NAME for the latest run on each node of a NodeSetup")
    .option("--node <name>", "only this node (may be repeated)", addNodes)
    .option("--failed", "only the nodes that failed")
    .option("-f, --follow", "print lines as they come, until the run ends")
    .addOption(new Option("--dedupe", "print identical logs once").conflicts(["follow", "outputDir"]))
    .option("--output-dir <directory>", "save each log there as NODE.log, instead of printing it")
    .addHelpText("after", examples(program, "logs audit --dedupe", "logs audit --failed --output-dir reports"))
    .action(async (name: string, { node: nodes, ...flags }: LogsFlags) => {
      const [{ getRun }, { setupNamed }, { showLogs }, { showSetupLogs }] = await Promise.all([
        import("../lookup/runs.js"),
        import("../lookup/node-setups.js"),
        import("./show.js"),
        import("./node-setup.js"),
      ]);
      await withClient(program, async (client) => {
        const setup = await setupNamed(client, name);
        const options = { ...flags, nodes, signal: interruption() };
        const fetched = setup
          ? showSetupLogs(client, setup, options)
          : showLogs(client, await getRun(client, name), options);
        if (!(await fetched)) process.exitCode = 2;
      });
    });
}
