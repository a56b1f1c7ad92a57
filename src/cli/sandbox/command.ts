import { once } from "node:events";
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import { interruption } from "../../kit/commands/interruption.js";
import { examples } from "../../kit/commands/program.js";

export function addSandboxCommand(program: Command): void {
  program
    .command("sandbox")
    .description("run a local cluster with the operator until interrupted, and print its KUBECONFIG")
    .option("--nodes <count>", "how many nodes to start", parseCount, 3)
    .option("--simulate", "simulate the nodes, even where real ones can run")
    .addOption(
      new Option("--load-image <tar...>", "image archives to load into every node, as from `docker save`")
        .argParser(collectFile)
        .conflicts("simulate"),
    )
    .addHelpText("after", examples(program, "sandbox --load-image task.tar", "sandbox --nodes 200 --simulate"))
    .action(async ({ nodes, simulate, loadImage }: { nodes: number; simulate?: boolean; loadImage?: string[] }) => {
      const signal = interruption();
      const { controllerLogOf, withLocalCluster } = await import("./local-cluster.js");
      await withLocalCluster({ nodes, simulate, images: loadImage, signal }, async (sandbox, ended) => {
        console.error(`kubectl is at ${sandbox.kubectl}`);
        console.error(`The controller logs to ${controllerLogOf(sandbox)}`);
        console.error("The sandbox is ready, and Ctrl-C removes it. In another terminal, run:");
        console.log(`export KUBECONFIG=${shellWord(sandbox.kubeconfig)}`);
        if (!ended.aborted) await once(ended, "abort");
        if (!signal.aborted) throw ended.reason;
      });
    });
}

function parseCount(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number, 1 or more.");
  return Number(text);
}

function collectFile(path: string, earlier: string[] = []): string[] {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) throw new InvalidArgumentError("There is no such file.");
  return [...earlier, resolve(path)];
}

function shellWord(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
