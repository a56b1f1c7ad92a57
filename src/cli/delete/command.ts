import type { Command } from "commander";
import { examples } from "../../kit/commands/program.js";
import { withClient } from "../../kit/commands/with-client.js";

export function addDeleteCommand(program: Command): void {
  program
    .command("delete")
    .description("delete a run, cron job or NodeSetup, and wait until it has left its nodes")
    .argument("<name>", "the ClusterJob or ClusterCronJob to delete, or nsu/NAME for a NodeSetup")
    .option("--standalone", "clean up from inside this command, if the operator is not installed")
    .addHelpText("after", examples(program, "delete rotate-certs", "delete nsu/trust-ca", "delete uptime --standalone"))
    .action(async (name: string, flags: { standalone?: boolean }) => {
      const { deleteNamed } = await import("./delete.js");
      await withClient(program, (client) => deleteNamed(program, client, name, flags));
    });
}
