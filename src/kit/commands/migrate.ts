import type { Command } from "commander";
import type { Operator } from "../runtime/definitions/operator.js";
import { refuseNamespace } from "./install-flags.js";
import { examples } from "./program.js";
import { withClient } from "./with-client.js";

export function addMigrateCommand(program: Command, operator: Operator): void {
  program
    .command("migrate")
    .description("rewrite every object in its kind's stored version, so that older versions can be dropped")
    .addHelpText("after", examples(program, "migrate --context staging"))
    .hook("preAction", refuseNamespace)
    .action(async () => {
      const { migrate } = await import("../install/migrate.js");
      await withClient(program, (client) => migrate(client, operator, { progress: console.error }));
    });
}
