import { type Command, Option } from "commander";
import { examples } from "../../kit/commands/program.js";
import { withClient } from "../../kit/commands/with-client.js";
import { UserError } from "../../kit/core/errors.js";
import type { StatusFlags } from "./show.js";

export function addStatusCommand(program: Command): void {
  program
    .command("status")
    .description("show one run, cron job or NodeSetup, or list them all")
    .argument("[name]", "the ClusterJob or ClusterCronJob to show, or nsu/NAME for a NodeSetup")
    .option("-w, --watch", "follow it until it ends or comes to rest, and exit with 1 if it failed")
    .option("--standalone", "with --watch, run the controller for this run inside this command")
    .option("-A, --all-namespaces", "list the runs of every namespace")
    .addOption(new Option("-o, --output <format>", "print every node's result as data").choices(["json", "yaml"]))
    .addHelpText(
      "after",
      examples(
        program,
        "status -A",
        "status rotate-certs --watch",
        "status rotate-certs -o json",
        "status nsu/trust-ca",
      ),
    )
    .action(async (name: string | undefined, flags: StatusFlags) => {
      if (name === undefined && flags.watch) {
        throw new UserError(`--watch follows one run.\nGive its name; \`${program.name()} status\` lists them.`);
      }
      if (flags.standalone && !flags.watch) {
        throw new UserError("--standalone drives a run for as long as this command follows it.\nAdd --watch.");
      }
      if (name !== undefined && flags.allNamespaces) {
        throw new UserError("-A lists runs, and takes no name.\nTo show one run, give its namespace with -n.");
      }
      const { showAll, showNamed } = await import("./show.js");
      await withClient(program, (client) =>
        name === undefined ? showAll(client, flags) : showNamed(program, client, name, flags),
      );
    });
}
