import { type Command, Option } from "commander";

/** The flags of `run` and `rerun` that do not change the manifest. */
export interface FollowFlags {
  yes?: boolean;
  detach?: boolean;
  dryRun?: boolean;
  standalone?: boolean;
  rm?: boolean;
  failOnSkip?: boolean;
  dedupe?: boolean;
  diff?: boolean;
  outputDir?: string;
  output?: "json" | "yaml";
}

export function addFollowFlags(command: Command): Command {
  const printing = ["outputDir", "output", "detach"];
  return command
    .optionsGroup("Output:")
    .addOption(new Option("--dedupe", "print equal outputs once").conflicts(printing))
    .addOption(
      new Option("--diff", "print the commonest output, and the others as diffs against it").conflicts([
        ...printing,
        "dedupe",
      ]),
    )
    .option("--output-dir <folder>", "save each node's log and fetched files there, as the node ends")
    .addOption(
      new Option("-o, --output <format>", "print only the results, or with --dry-run the manifest").choices([
        "json",
        "yaml",
      ]),
    )
    .optionsGroup("This command:")
    .option("-y, --yes", "do not ask first")
    .option("--dry-run", "only print the manifest")
    .addOption(new Option("--detach", "only create the run").conflicts(["outputDir", "failOnSkip", "rm", "standalone"]))
    .option("--standalone", "run the controller inside this command, if the operator is not installed")
    .option("--fail-on-skip", "exit with 1 if a node was skipped")
    .option("--rm", "delete the run once it and its hooks have ended, and its output is collected");
}
