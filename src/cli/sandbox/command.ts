import { once } from "node:events";
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import { interruption } from "../../kit/commands/interruption.js";
import { examples } from "../../kit/commands/program.js";
import { collect } from "../input/run-flags.js";
import { shellWord } from "../task/shell-word.js";

export function addSandboxCommand(program: Command): void {
  const command = program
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
      const { serveControlSocket } = await import("../../sandbox/control-socket.js");
      await withLocalCluster({ nodes, simulate, images: loadImage, signal }, async (sandbox, ended) => {
        const closeSocket = await serveControlSocket(sandbox, ended);
        console.error(`kubectl is at ${sandbox.kubectl}`);
        console.error(`The controller logs to ${controllerLogOf(sandbox)}`);
        console.error("The sandbox is ready, and Ctrl-C removes it. In another terminal, run:");
        console.log(`export KUBECONFIG=${shellWord(sandbox.kubeconfig)}`);
        if (!ended.aborted) await once(ended, "abort");
        await closeSocket();
        if (!signal.aborted) throw ended.reason;
      });
    });

  const nodeCommand = (name: string) =>
    command
      .command(name)
      // The flags that start a sandbox mean nothing here, but commander would list and accept them.
      .configureHelp({ showGlobalOptions: true, visibleGlobalOptions: () => [...program.options] })
      .hook("preAction", () => {
        const given = command.options.find((option) => command.getOptionValueSource(option.attributeName()) === "cli");
        if (given) command.error(`error: ${given.long} is for starting a sandbox, not for ${name}`);
      });

  nodeCommand("add-node")
    .description("let a node join the running sandbox that KUBECONFIG names, and print its name")
    .option("--taint <key=value:effect>", "a taint that the node registers with (repeatable)", collect)
    .option("--label <key=value>", "a label that the node registers with (repeatable)", collect)
    .addHelpText("after", examples(program, "sandbox add-node --taint example.com/not-set-up:NoSchedule --label a=b"))
    .action(async (_, self: Command) => (await import("./nodes.js")).addNode(self.optsWithGlobals()));

  nodeCommand("restart-node")
    .description("cut the power of a node of the running sandbox, and boot it again")
    .argument("<name>", "the node's name")
    .addHelpText("after", examples(program, "sandbox restart-node node-1"))
    .action(async (name: string, _, self: Command) =>
      (await import("./nodes.js")).restartNode(name, self.optsWithGlobals()),
    );
}

function parseCount(text: string): number {
  if (!/^(0|[1-9]\d*)$/.test(text)) throw new InvalidArgumentError("Give a whole number, 0 or more.");
  return Number(text);
}

function collectFile(path: string, earlier: string[] = []): string[] {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) throw new InvalidArgumentError("There is no such file.");
  return [...earlier, resolve(path)];
}
