import { type Command, Option } from "commander";
import { examples } from "../../kit/commands/program.js";
import { withClient } from "../../kit/commands/with-client.js";
import { addFollowFlags } from "../input/follow-flags.js";
import { addRunFlags } from "../input/run-flags.js";
import type { Format } from "../view/report.js";

export function addPlanCommand(program: Command): void {
  const command = addRunFlags(program.command("plan"))
    .description("show a run's groups, skipped nodes and what would hold it up; changes nothing")
    .optionsGroup("Output:")
    .addOption(new Option("-o, --output <format>", "print every node as data").choices(["json", "yaml"]))
    .addHelpText(
      "after",
      examples(program, "plan --canary 1 --batch 25% -- true", "plan -f run.yaml", "plan -f node-setup.yaml"),
    );
  // `plan` accepts and ignores these, so that `run` can be replaced by `plan` in any command line.
  for (const { long, flags } of addFollowFlags(command.createCommand()).options) {
    if (long !== "--output") command.addOption(new Option(flags).hideHelp());
  }
  command.action(async () => {
    const { inputFrom } = await import("../input/manifest.js");
    const { printPlan } = await import("./print-plan.js");
    const { checkExcludedNodes, checkGroupLabel } = await import("./check-nodes.js");
    const { readPlanFile } = await import("./plan-file.js");
    const flags = command.opts<{ by?: string; exclude?: string[]; output?: Format }>();
    const { setup, content } = await readPlanFile(program, command);
    if (setup) {
      const { printSetupPlan } = await import("./print-setup-plan.js");
      return withClient(program, (client) => printSetupPlan(client, setup, flags.output));
    }
    const { manifest } = await inputFrom(command, undefined, content);
    await withClient(program, async (client) => {
      await checkGroupLabel(client, manifest, flags);
      await checkExcludedNodes(client, flags);
      await printPlan(client, manifest, flags.output);
    });
  });
}
