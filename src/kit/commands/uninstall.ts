import type { Command } from "commander";
import type { UninstallOptions } from "../install/uninstall.js";
import { refuseNamespace } from "./install-flags.js";
import { examples, type LoadOperator } from "./program.js";
import { withClient } from "./with-client.js";

export function addUninstallCommand(program: Command, loadOperator: LoadOperator): void {
  program
    .command("uninstall")
    .description("remove the operator, its namespace, its CRDs and every object of their kinds")
    .option("--crds-only", "remove only the CRDs and their objects")
    .option("--force", "go ahead even if that ends work in progress, and strip finalizers without their clean-up")
    .addHelpText("after", examples(program, "uninstall --context staging"))
    .hook("preAction", refuseNamespace)
    .action(async (flags: UninstallOptions) => {
      const operator = await loadOperator();
      const { uninstall } = await import("../install/uninstall.js");
      await withClient(program, async (client) => {
        await uninstall(client, operator, { ...flags, progress: console.error });
        console.error(`Uninstalled from context ${client.context}.`);
      });
    });
}
