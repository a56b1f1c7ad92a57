import { type Command, Option } from "commander";
import { examples } from "../../kit/commands/program.js";
import { addRunFlags } from "../input/run-flags.js";

export function addRunCommand(program: Command): void {
  const command = program
    .command("run")
    .description("run a task on every node, follow it, and print the output and results");
  addRunFlags(command)
    .addOption(new Option("--detach", "only create the run").conflicts(["outputDir", "failOnSkip", "rm"]))
    .option("--dry-run", "only print the manifest; needs no cluster")
    .addOption(
      new Option("-o, --output <format>", "print only the results, or with --dry-run the manifest").choices([
        "json",
        "yaml",
      ]),
    )
    .option("--output-dir <folder>", "save each node's log there as the node ends, instead of printing it")
    .option("--fail-on-skip", "exit with 1 if a node was skipped")
    .option("--rm", "delete the run once it and its hooks have ended, and its output is collected")
    .option("-y, --yes", "do not ask first")
    .addHelpText(
      "after",
      examples(
        program,
        "run --image busybox:1.36 --host --max-parallel 10% -- df -h /",
        "run -f examples/hello.yaml --canary 1 --output-dir logs",
      ),
    )
    .action(async () => {
      const { runTask } = await import("./run-task.js");
      await runTask(program, command);
    });
}
