import type { Command } from "commander";
import {
  type ImageFlags,
  imageOption,
  refuseNamespace,
  type TolerateFlags,
  tolerateOption,
  tolerationsFrom,
  warnOfDefaultImage,
} from "./install-flags.js";
import { addOperatorFlags } from "./operator-flags.js";
import { examples, type LoadOperator } from "./program.js";
import { withClient } from "./with-client.js";

export function addInstallCommand(program: Command, loadOperator: LoadOperator): void {
  const command = program.command("install");
  const chosen = addOperatorFlags(command, loadOperator, { installs: true, keeps: true });
  command
    .description("apply the CRDs, RBAC and Deployment to the cluster")
    .addOption(imageOption())
    .addOption(tolerateOption())
    .option("--no-tolerate", "remove the controller's tolerations, which are otherwise kept")
    .option("--crds-only", "apply only the CRDs")
    .option("--allow-downgrade", "go ahead even if the installed CRDs have fields that this program lacks")
    .addHelpText("after", examples(program, "install --image registry.example.com/operator:1.0", "install --crds-only"))
    .hook("preAction", refuseNamespace)
    .action(async (flags: ImageFlags & TolerateFlags & { allowDowngrade?: boolean }) => {
      const operator = await loadOperator();
      const { install } = await import("../install/install.js");
      const { defaultImageOf } = await import("../install/objects.js");
      await withClient(program, async (client) => {
        const { keptImage } = await install(client, operator, {
          ...chosen(),
          image: flags.image,
          crdsOnly: flags.crdsOnly,
          allowDowngrade: flags.allowDowngrade,
          tolerations: tolerationsFrom(flags),
          progress: console.error,
        });
        console.error(`Installed in context ${client.context}.`);
        if (keptImage) console.error(`note: the controller keeps its image ${keptImage}. Name another with --image.`);
        else warnOfDefaultImage(program.name(), defaultImageOf(operator), flags);
      });
    });
}
