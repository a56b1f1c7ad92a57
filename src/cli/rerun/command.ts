import type { Command } from "commander";
import { examples } from "../../kit/commands/program.js";
import { addFollowFlags } from "../input/follow-flags.js";
import { collect } from "../input/run-flags.js";

export function addRerunCommand(program: Command): void {
  const command = program
    .command("rerun")
    .description("start a new run with the task, script, files and secrets of one that has ended")
    .argument("<name>", "the ClusterJob")
    .optionsGroup("Nodes (they add up; default: all that the run selects):")
    .option("--failed", "the nodes that failed")
    .option("--waiting", "the nodes that never had their turn")
    .option("--skipped", "the nodes that were skipped, also by --exclude or skip")
    .option("--nodes <a,b>", "these nodes", collect);
  addFollowFlags(command)
    .addHelpText("after", examples(program, "rerun rotate-certs --failed", "rerun enroll --nodes node-7"))
    .action(async (name: string) => {
      const { rerun } = await import("./rerun.js");
      await rerun(program, name, command.opts());
    });
}
