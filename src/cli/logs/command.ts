import { type Command, Option } from "commander";
import { interruption } from "../../kit/commands/interruption.js";
import { examples } from "../../kit/commands/program.js";
import { withClient } from "../../kit/commands/with-client.js";

interface LogsFlags {
  node?: string[];
  failed?: boolean;
  follow?: boolean;
  dedupe?: boolean;
  diff?: boolean;
  outputDir?: string;
  attempt?: string;
  output?: "json";
}

export function addLogsCommand(program: Command): void {
  const addNodes = (value: string, earlier: string[] = []) => [...earlier, ...value.split(",")];
  program
    .command("logs")
    .description("print every node's log, with the node as prefix")
    .argument(
      "<name>",
      "the run, a ClusterCronJob for its latest run, or nsu/NAME for the latest run on each node of a NodeSetup",
    )
    .option("--node <name>", "only this node (may be repeated)", addNodes)
    .option("--failed", "only the nodes that failed")
    .addOption(new Option("--attempt <number>", "that attempt, instead of each node's latest").conflicts("follow"))
    .option("-f, --follow", "print lines as they come, until the run ends")
    .addOption(new Option("--dedupe", "print identical logs once").conflicts(["follow", "outputDir"]))
    .addOption(
      new Option("--diff", "print the commonest log, and the others as diffs against it").conflicts([
        "follow",
        "dedupe",
        "outputDir",
      ]),
    )
    .option("--output-dir <folder>", "save each log there as NODE.log, instead of printing it")
    .addOption(
      new Option("-o, --output <format>", "print a line of JSON for each node")
        .choices(["json"])
        .conflicts(["follow", "dedupe", "diff", "outputDir"]),
    )
    .addHelpText("after", examples(program, "logs audit --diff", "logs audit --failed --output-dir reports"))
    .action(async (name: string, { node: nodes, ...flags }: LogsFlags) => {
      const [{ countOf }, { objectNamed }, { latestRunOf, showLogs }, { showSetupLogs }] = await Promise.all([
        import("../input/flag-values.js"),
        import("../lookup/named.js"),
        import("./show.js"),
        import("./node-setup.js"),
      ]);
      const attempt = flags.attempt === undefined ? undefined : countOf("--attempt", flags.attempt);
      await withClient(program, async (client) => {
        const { run, cronJob, setup } = await objectNamed(client, name);
        const options = { ...flags, nodes, attempt, signal: interruption() };
        const fetched = setup
          ? showSetupLogs(client, setup, options)
          : showLogs(client, run ?? (await latestRunOf(client, cronJob)), options);
        if (!(await fetched)) process.exitCode = 2;
      });
    });
}
