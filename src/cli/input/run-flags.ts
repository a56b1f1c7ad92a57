import { type Command, Option } from "commander";

/** The flags that go into a manifest, before their values are parsed. */
export interface RunFlags {
  filename?: string[];
  image?: string;
  selector?: string[];
  nodes?: string[];
  exclude?: string[];
  batch?: string;
  by?: string;
  canary?: string;
  maxParallel?: string;
  maxFailures?: string;
  taskTimeout?: string;
  env?: string[];
  tolerateAll?: boolean;
  host?: boolean;
  drain?: boolean;
  verify?: string;
  healthy?: string[];
  executor?: "Job" | "Pod";
  keepOutput?: "Failed" | "All" | "None";
}

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** Adds the arguments and flags that `manifestFrom` reads. */
export function addRunFlags(command: Command): Command {
  return command
    .usage("[NAME] (--image IMAGE | -f FILE) [options] [-- CMD...]")
    .argument("[NAME]", "the run's name (default: the file's, or a generated one)")
    .argument("[CMD...]", "the command to run on each node, after --")
    .option("-f, --filename <file>", "a ClusterJob, or a Job or Pod as the template; - is standard input", collect)
    .option("--image <image>", "the image to run")
    .option("-l, --selector <labels>", "only nodes with these labels, as in kubectl", collect)
    .option("--nodes <a,b>", "only these nodes", collect)
    .option("--exclude <a,b>", "skip these nodes", collect)
    .addOption(
      new Option("--batch <amounts>", "run in groups of this size, such as 5, or of growing sizes: 1,5,25%").conflicts(
        "by",
      ),
    )
    .option("--by <label>", "run in one group for each value of this node label")
    .option("--canary <count>", "run on so many nodes first, and stop if one fails")
    .option("--max-parallel <amount>", "how many nodes of a group run at once, such as 5 or 10%")
    .option("--max-failures <amount>", "stop once more nodes than this have failed")
    .option("--task-timeout <duration>", "how long each node's task may take, such as 5m")
    .option("--env <name=value>", "an environment variable; may be repeated", collect)
    .option("--tolerate-all", "run on tainted nodes too")
    .option("--host", "run as root in the node's own namespaces and file system")
    .option("--drain", "drain each node first, and stop at a failure; needs --max-parallel or --batch")
    .option("--verify <text>", "after the task, repeat this with sh -c on the node until it exits 0")
    .option("--healthy <namespace>", "go on only while its workloads are all available; may be repeated", collect)
    .addOption(new Option("--executor <kind>", "what to create for each node").choices(["Job", "Pod"]))
    .addOption(
      new Option("--keep-output <nodes>", "whose output the run's record keeps (default: Failed)").choices([
        "Failed",
        "All",
        "None",
      ]),
    );
}
