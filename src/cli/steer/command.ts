import type { Command } from "commander";
import { examples } from "../../kit/commands/program.js";
import type { SteerFlags, Verb } from "./steer-named.js";

/** Adds `pause`, `resume`, `approve`, `cancel` and `retry`. Each makes one edit, and without --watch waits for no node. */
export function addSteeringCommands(program: Command): void {
  function add(verb: Verb, description: string, takes: string, ...moreExamples: string[]): Command {
    return program
      .command(verb)
      .description(description)
      .argument("<name>", takes)
      .addHelpText("after", examples(program, `${verb} rotate-certs`, ...moreExamples))
      .action(async (name: string, flags: SteerFlags) => {
        const { steerNamed } = await import("./steer-named.js");
        await steerNamed(program, verb, name, flags);
      });
  }
  const anyKind = "the ClusterJob or ClusterCronJob, or nsu/NAME for a NodeSetup";
  const runOrSetup = "the ClusterJob, or nsu/NAME for a NodeSetup";

  add("pause", "start no further node; running nodes finish", anyKind);
  addWatchFlags(add("resume", "let a paused or restored run go on", anyKind));
  addWatchFlags(
    add(
      "approve",
      "let the next group that needs approval start",
      runOrSetup,
      "approve rotate-certs --all --watch",
    ).option("--all", "approve every group"),
  );
  add("cancel", "end the running tasks and fail the run", "the ClusterJob");
  addWatchFlags(
    add(
      "retry",
      "run the failed and waiting nodes of a failed run",
      runOrSetup,
      "retry rotate-certs -f corrected.yaml --watch",
      "retry nsu/trust-ca",
    )
      .option(
        "-f, --filename <file>",
        "take the corrected template from this ClusterJob, Job or Pod; - is standard input",
      )
      .option("--drop-flags", "with -f, do not keep the flags that the run was started with, such as --env"),
  );
}

function addWatchFlags(command: Command): void {
  command
    .option("-w, --watch", "then follow it, as status --watch does")
    .option("--standalone", "with --watch, run the controller inside this command, if the operator is not installed");
}
