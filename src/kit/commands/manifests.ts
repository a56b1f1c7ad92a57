import { type Command, Option } from "commander";
import {
  addFeatureFlags,
  type ImageFlags,
  imageOption,
  refuseNamespace,
  type TolerateFlags,
  tolerateOption,
  tolerationsFrom,
  warnOfDefaultImage,
} from "./install-flags.js";
import { examples, type LoadOperator } from "./program.js";

export function addManifestsCommand(program: Command, loadOperator: LoadOperator): void {
  const command = program.command("manifests");
  const without = addFeatureFlags(command, loadOperator);
  command
    .description("print the CRDs, RBAC and Deployment; needs no cluster")
    .addOption(imageOption())
    .addOption(tolerateOption())
    .option("--crds-only", "print only the CRDs")
    .addOption(new Option("-o, --output <format>", "the output format").choices(["yaml", "json"]).default("yaml"))
    .addHelpText("after", examples(program, "manifests --image registry.example.com/operator:1.0 | kubectl apply -f -"))
    .hook("preAction", refuseNamespace)
    .action(async (flags: ImageFlags & TolerateFlags & { output: "yaml" | "json" }) => {
      const operator = await loadOperator();
      const { defaultImageOf, installObjects } = await import("../install/objects.js");
      const { serialize } = await import("../core/serialize.js");
      const options = { ...flags, tolerations: tolerationsFrom(flags), without: without() };
      const objects = installObjects(operator, options).map(({ object }) => object);
      process.stdout.write(serialize(objects, flags.output));
      warnOfDefaultImage(program.name(), defaultImageOf(operator), flags);
    });
}
