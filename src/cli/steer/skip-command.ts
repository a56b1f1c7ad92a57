import type { Command } from "commander";
import { examples } from "../../kit/commands/program.js";
import { withClient } from "../../kit/commands/with-client.js";

export function addSkipCommand(program: Command): void {
  program
    .command("skip")
    .description("add nodes to skipNodes, so that they do not start; running nodes finish")
    .argument("<name>", "the ClusterJob or ClusterCronJob, or nsu/NAME for a NodeSetup")
    .argument("<nodes...>", "the nodes to skip")
    .addHelpText("after", examples(program, "skip rotate-certs node-7 node-9", "skip nsu/trust-ca node-7"))
    .action(async (name: string, words: string[]) => {
      const { nodeNamesOf } = await import("../input/flag-values.js");
      const { skipNodes } = await import("./skip.js");
      const nodes = nodeNamesOf("The list of nodes", words.join(","));
      const lines = await withClient(program, (client) => skipNodes(program, client, name, nodes));
      console.error(lines.join("\n"));
    });
}
