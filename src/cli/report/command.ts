import type { Command } from "commander";
import { examples } from "../../kit/commands/program.js";
import { withClient } from "../../kit/commands/with-client.js";
import { UserError } from "../../kit/core/errors.js";

export function addReportCommand(program: Command): void {
  program
    .command("report")
    .description("print a run as one HTML page, to attach to a ticket")
    .argument("<name>", "the run, a ClusterCronJob for its latest run, or nsu/NAME for a NodeSetup's latest rollout")
    .addHelpText("after", examples(program, "report rotate-certs > report.html", "report nsu/trust-ca > report.html"))
    .action(async (name: string) => {
      if (process.stdout.isTTY) {
        throw new UserError(
          `The report is an HTML page, and standard output is a terminal.\nSend it to a file: ${program.name()} report ${name} > report.html`,
        );
      }
      const { printPage } = await import("./print.js");
      await withClient(program, (client) => printPage(client, name));
    });
}
