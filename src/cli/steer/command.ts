import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { NodeSetup } from "../../api/node-setup.js";
import { examples } from "../../kit/commands/program.js";
import { withClient } from "../../kit/commands/with-client.js";
import { UserError } from "../../kit/core/errors.js";
import type { Client } from "../../kit/index.js";
import type * as SetupSteering from "./node-setup.js";
import type * as Steering from "./steering.js";

type EditOf = (steering: typeof Steering, run: ClusterJob) => Steering.Edit;
/** Resolves with what to tell the user. */
type SteerSetup = (steering: typeof SetupSteering, client: Client, setup: NodeSetup) => Promise<string>;

/** Adds `pause`, `resume`, `approve`, `cancel` and `retry`. Each makes one edit, and waits for no node. */
export function addSteeringCommands(program: Command): void {
  function add(verb: string, description: string, ...moreExamples: string[]): Command {
    return program
      .command(verb)
      .description(description)
      .argument("<name>", verb === "cancel" ? "the ClusterJob" : "the ClusterJob, or nsu/NAME for a NodeSetup")
      .addHelpText("after", examples(program, `${verb} rotate-certs`, ...moreExamples));
  }

  async function apply(verb: string, name: string, editOf: EditOf, steerSetup: SteerSetup): Promise<void> {
    const steering = await import("./steering.js");
    const { nextCommand } = await import("../lookup/runs.js");
    const { setupNamed, withKindInName } = await import("../lookup/node-setups.js");
    const { userOf } = await import("./notes.js");
    const { subject, message } = await withClient(program, async (client) => {
      void userOf(client);
      const setup = await setupNamed(client, name);
      if (setup) {
        const message = await steerSetup(await import("./node-setup.js"), client, setup);
        return { subject: withKindInName(setup.metadata), message };
      }
      const { run, message } = await steering.steer(client, name, verb, (run) => editOf(steering, run));
      return { subject: run, message };
    });
    console.error(`${subject.metadata.name} ${message}.\nNext: ${nextCommand(program, subject, "status", "--watch")}`);
  }

  add("pause", "start no further node; running nodes finish").action((name: string) =>
    apply(
      "pause",
      name,
      ({ pause }) => pause(),
      ({ pause }, client, setup) => pause(client, setup),
    ),
  );
  add("resume", "let a paused or restored run go on").action((name: string) =>
    apply(
      "resume",
      name,
      ({ resume }, run) => resume(run),
      ({ resume }, client, setup) => resume(client, setup),
    ),
  );
  add("approve", "let the next group that needs approval start", "approve rotate-certs --all")
    .option("--all", "approve every group")
    .action((name: string, { all = false }: { all?: boolean }) =>
      apply(
        "approve",
        name,
        ({ approve }, run) => approve(run, all),
        ({ approve }, client, setup) => approve(client, setup, all),
      ),
    );
  add("cancel", "end the running tasks and fail the run").action((name: string) =>
    apply(
      "cancel",
      name,
      ({ cancel }, run) => cancel(run),
      ({ refuseCancel }, client, setup) => refuseCancel(program, client, setup),
    ),
  );
  add(
    "retry",
    "run the failed and waiting nodes of a failed run",
    "retry rotate-certs -f corrected.yaml",
    "retry nsu/trust-ca",
  )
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
      const { refuseOwnedRun } = await import("./node-setup.js");
      await apply(
        "retry",
        name,
        ({ retry }, run) => {
          refuseOwnedRun(program, run);
          return retry(run, file, dropFlags);
        },
        ({ retry }, client, setup) => retry(client, setup, file !== undefined),
      );
    });
}
