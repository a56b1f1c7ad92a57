import { clusterJobSpec } from "../../api/cluster-job-spec.js";
import { type Client, UserError } from "../../kit/index.js";
import { labelOf } from "../../nodes/labels.js";
import { selectorOf } from "../../nodes/selection.js";
import { listNames } from "../../run/status/messages.js";
import { nodeNamesOf } from "../input/flag-values.js";
import type { RunManifest } from "../input/manifest.js";
import type { RunFlags } from "../input/run-flags.js";
import { ignoreForbidden } from "../lookup/errors.js";
import { absentNodes, listNodes } from "../lookup/nodes.js";
import { warn } from "../view/warnings.js";

/**
 * A misspelt group label puts every node in one group. That is an error for --by, but only a warning for a file, which
 * may be meant for many clusters. A user who may not list nodes gets neither.
 */
export async function checkGroupLabel(
  client: Client,
  { spec }: RunManifest,
  { by }: Pick<RunFlags, "by">,
): Promise<void> {
  const label = spec.strategy.type === "perNodeGroup" && spec.strategy.perNodeGroup?.groupLabel;
  if (!label) return;
  const nodes = (await listNodes(client).catch(ignoreForbidden)) ?? [];
  const selected = nodes.filter(selectorOf(clusterJobSpec.parse(spec)));
  if (selected.length === 0 || selected.some(({ labels }) => labelOf(labels, label) !== undefined)) return;
  const fault = `No selected node has the label ${label}, so they would all be in one group.`;
  if (by === undefined) warn(fault);
  else throw new UserError(`${fault}\nCorrect --by. \`kubectl get nodes --show-labels\` lists the labels.`);
}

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
