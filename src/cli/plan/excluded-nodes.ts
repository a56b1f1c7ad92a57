import { type Client, UserError } from "../../kit/index.js";
import { listNames } from "../../run/status/messages.js";
import { nodeNamesOf } from "../input/flag-values.js";
import type { RunFlags } from "../input/run-flags.js";
import { absentNodes } from "../lookup/nodes.js";

/** With a misspelt name, the task would run on the very node that the user means to spare. */
export async function checkExcludedNodes(client: Client, { exclude }: Pick<RunFlags, "exclude">): Promise<void> {
  if (!exclude) return;
  const absent = await absentNodes(client, nodeNamesOf("--exclude", exclude.join(",")));
  if (absent.length > 0) {
    throw new UserError(
      `--exclude names ${listNames(absent)}, but there is no such node. \`kubectl get nodes\` lists them.`,
    );
  }
}
