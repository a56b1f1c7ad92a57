import type { Command } from "commander";
import { interruption } from "../../kit/commands/interruption.js";
import { examples } from "../../kit/commands/program.js";

export function addDemoCommand(program: Command): void {
  program
    .command("demo")
    .description("start a local cluster, run a sample on its three nodes, show the results and clean up")
    .option("--simulate", "simulate the nodes, even where real ones can run")
    .addHelpText("after", examples(program, "demo"))
    .action(async ({ simulate }: { simulate?: boolean }) => {
      const signal = interruption();
      const { withLocalCluster } = await import("./local-cluster.js");
      const { runSample } = await import("./sample.js");
      const completed = await withLocalCluster({ nodes: 3, simulate, signal }, runSample);
      if (!completed) process.exitCode = 1;
    });
}
