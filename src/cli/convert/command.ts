import type { Command } from "commander";
import { examples } from "../../kit/commands/program.js";
import { collect } from "../input/run-flags.js";

export function addConvertCommand(program: Command): void {
  program
    .command("convert")
    .description("turn a run-once DaemonSet, an upgrade Plan or a BroadcastJob into a NodeSetup or ClusterJob")
    .requiredOption("-f, --filename <file>", "the manifests to convert, or - for standard input", collect)
    .addHelpText("after", examples(program, "convert -f daemonset.yaml > node-setup.yaml"))
    .action(async (_, command: Command) => {
      const { printConverted } = await import("./print.js");
      await printConverted(command.optsWithGlobals());
    });
}
