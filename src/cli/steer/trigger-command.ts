import type { Command } from "commander";
import { examples } from "../../kit/commands/program.js";
import { withClient } from "../../kit/commands/with-client.js";

export function addTriggerCommand(program: Command): void {
  program
    .command("trigger")
    .description("start a run of a ClusterCronJob now, even if it is suspended")
    .argument("<name>", "the ClusterCronJob")
    .option("-w, --watch", "then follow the run, as status --watch does")
    .addHelpText("after", examples(program, "trigger nightly-log-backup --watch"))
    .action(async (name: string, { watch = false }: { watch?: boolean }) => {
      const { trigger } = await import("./trigger.js");
      await withClient(program, (client) => trigger(program, client, name, watch));
    });
}
