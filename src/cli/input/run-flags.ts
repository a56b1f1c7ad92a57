import { type Command, Option } from "commander";

/** The flags that go into a manifest, before their values are parsed. */
export interface RunFlags {
  filename?: string[];
  image?: string;
  shell?: string;
  script?: string;
  secretEnv?: string[];
  envFromSecret?: string[];
  copy?: string[];
  fetch?: string[];
  selector?: string[];
  nodes?: string[];
  exclude?: string[];
  batch?: string;
  by?: string;
  canary?: string;
  maxParallel?: string;
  maxFailures?: string;
  taskTimeout?: string;
  timeout?: string;
  soak?: string;
  approve?: "after-canary" | "every-group";
  env?: string[];
  tolerateAll?: boolean;
  host?: boolean;
  drain?: boolean;
  verify?: string;
  healthy?: string[];
  executor?: "Job" | "Pod";
  keepOutput?: "Failed" | "All" | "None";
}

export const DEFAULT_IMAGE = "busybox:1.36";

/** The parser of a flag that may be repeated. */
export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** Adds the arguments and flags that `inputFrom` reads. */
export function addRunFlags(command: Command): Command {
  return command
    .usage("[NAME] [options] [-- CMD...]")
    .argument("[NAME]", "the run's name (default: the file's, or a generated one)")
    .argument("[CMD...]", "after --: the command to run on each node, or the arguments of --shell or --script")
    .optionsGroup("Task:")
    .option("--host", "run as root in the node's own namespaces and file system")
    .addOption(new Option("--shell <text>", "run this with sh -c").conflicts("script"))
    .option("--script <file>", "run this local script by its #! line; - is standard input")
    .option("-f, --filename <file>", "a ClusterJob, or a Job or Pod as the template; - is standard input", collect)
    .option("--image <image>", `the image to run (default: $CLUSTERJOB_IMAGE, else ${DEFAULT_IMAGE})`)
    .option("--task-timeout <duration>", "how long each node's task may take, such as 5m")
    .addOption(new Option("--executor <kind>", "what to create for each node").choices(["Job", "Pod"]))
    .addOption(
      new Option("--keep-output <nodes>", "whose output the run's record keeps; Failed by default").choices([
        "Failed",
        "All",
        "None",
      ]),
    )
    .optionsGroup("Variables and files (each may be repeated):")
    .option("--env <name=value>", "an environment variable", collect)
    .option("--secret-env <name>", "pass this local variable in a Secret", collect)
    .option("--env-from-secret <secret>", "make an existing Secret's keys variables", collect)
    .option("--copy <src:dest>", "put a file or folder in place before the command", collect)
    .option("--fetch <path>", "after the command, bring a file or folder to --output-dir", collect)
    .optionsGroup("Nodes:")
    .option("-l, --selector <labels>", "only nodes with these labels, as in kubectl", collect)
    .option("--nodes <a,b>", "only these nodes", collect)
    .option("--exclude <a,b>", "skip these nodes", collect)
    .option("--tolerate-all", "run on tainted nodes too")
    .optionsGroup("Rollout:")
    .option("--canary <count>", "run on so many nodes first, and stop if one fails")
    .addOption(
      new Option("--batch <amounts>", "run in groups of this size, such as 5, or of growing sizes: 1,5,25%").conflicts(
        "by",
      ),
    )
    .option("--by <label>", "run in one group for each value of this node label")
    .option("--max-parallel <amount>", "how many nodes of a group run at once, such as 5 or 10%")
    .option("--max-failures <amount>", "stop once more nodes than this have failed")
    .option("--soak <duration>", "wait so long after each group but the last")
    .addOption(
      new Option("--approve <groups>", "wait for approval; on a terminal, show the output and ask").choices([
        "after-canary",
        "every-group",
      ]),
    )
    .option("--timeout <duration>", "end the whole run after this time, even if this command has gone")
    .optionsGroup("Safety:")
    .option("--drain", "drain each node first, and stop at a failure; needs --max-parallel or --batch")
    .option("--verify <text>", "after the task, repeat this with sh -c on the node until it exits 0")
    .option("--healthy <namespace>", "go on only while its workloads are all available; may be repeated", collect);
}
