import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import { examples } from "../../kit/commands/program.js";
import { withClient } from "../../kit/commands/with-client.js";
import { UserError } from "../../kit/core/errors.js";
import type * as Steering from "./steering.js";

type EditOf = (steering: typeof Steering, run: ClusterJob) => Steering.Edit;

/** Adds `pause`, `resume`, `approve`, `cancel` and `retry`. Each edits the spec and returns at once. */
export function addSteeringCommands(program: Command): void {
  function add(verb: string, description: string, ...moreExamples: string[]): Command {
    return program
      .command(verb)
      .description(description)
      .argument("<name>", "the ClusterJob")
      .addHelpText("after", examples(program, `${verb} rotate-certs`, ...moreExamples));
  }

  async function apply(name: string, editOf: EditOf): Promise<void> {
    const steering = await import("./steering.js");
    const { nextCommand } = await import("../lookup/runs.js");
    const { run, message } = await withClient(program, (client) =>
      steering.steer(client, name, (run) => editOf(steering, run)),
    );
    console.error(`${name} ${message}.\nNext: ${nextCommand(program, run, "status", "--watch")}`);
  }

  add("pause", "start no further node; running nodes finish").action((name: string) =>
    apply(name, ({ pause }) => pause()),
  );
  add("resume", "let a paused or restored run go on").action((name: string) =>
    apply(name, ({ resume }, run) => resume(run)),
  );
  add("approve", "let the next group that needs approval start", "approve rotate-certs --all")
    .option("--all", "approve every group")
    .action((name: string, { all = false }: { all?: boolean }) => apply(name, ({ approve }, run) => approve(run, all)));
  add("cancel", "end the running tasks and fail the run").action((name: string) =>
    apply(name, ({ cancel }, run) => cancel(run)),
  );
  add("retry", "run the failed and waiting nodes of a failed run", "retry rotate-certs -f corrected.yaml")
    .option(
      "-f, --filename <file>",
      "take the corrected template from this ClusterJob, Job or Pod; - is standard input",
    )
    .option("--drop-flags", "with -f, do not keep the flags that the run was started with, such as --env")
    .action(async (name: string, { filename, dropFlags }: { filename?: string; dropFlags?: boolean }) => {
      if (dropFlags && filename === undefined) throw new UserError("--drop-flags needs -f. Give the file to use.");
      const file =
        filename === undefined
          ? undefined
          : await (await import("../input/manifest-file.js")).draftFromFile(filename, program);
      await apply(name, ({ retry }, run) => retry(run, file, dropFlags));
    });
}
