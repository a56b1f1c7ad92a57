import { type Command, Option } from "commander";
import { examples } from "../../kit/commands/program.js";
import { withClient } from "../../kit/commands/with-client.js";
import { addRunFlags } from "../input/run-flags.js";
import type { Format } from "../view/report.js";

// `plan` accepts and ignores these, so that `run` can be replaced by `plan` in any command line.
const RUN_ONLY_FLAGS = ["--detach", "--dry-run", "--output-dir <folder>", "--fail-on-skip", "--rm", "-y, --yes"];

export function addPlanCommand(program: Command): void {
  const command = addRunFlags(program.command("plan"))
    .description("show a run's groups, skipped nodes and what would hold it up; changes nothing")
    .addOption(new Option("-o, --output <format>", "list every node").choices(["json", "yaml"]))
    .addHelpText(
      "after",
      examples(
        program,
        "plan --image busybox:1.36 --canary 1 --batch 25% -- true",
        "plan -f run.yaml",
        "plan -f node-setup.yaml",
      ),
    );
  for (const flags of RUN_ONLY_FLAGS) command.addOption(new Option(flags).hideHelp());
  command.action(async () => {
    const { manifestFrom } = await import("../input/manifest.js");
    const { printPlan } = await import("./print-plan.js");
    const { checkGroupLabel } = await import("./group-label.js");
    const { checkExcludedNodes } = await import("./excluded-nodes.js");
    const { readPlanFile } = await import("./plan-file.js");
    const flags = command.opts<{ by?: string; exclude?: string[]; output?: Format }>();
    const { setup, content } = await readPlanFile(program, command);
    if (setup) {
      const { printSetupPlan } = await import("./print-setup-plan.js");
      return withClient(program, (client) => printSetupPlan(client, setup, flags.output));
    }
    const manifest = await manifestFrom(command, undefined, content);
    await withClient(program, async (client) => {
      await checkGroupLabel(client, manifest, flags);
      await checkExcludedNodes(client, flags);
      await printPlan(client, manifest, flags.output);
    });
  });
}
