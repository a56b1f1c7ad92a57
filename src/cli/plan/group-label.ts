import { clusterJobSpec } from "../../api/cluster-job-spec.js";
import { type Client, isForbidden, UserError } from "../../kit/index.js";
import { labelOf } from "../../nodes/labels.js";
import { selectorOf } from "../../nodes/selection.js";
import type { RunManifest } from "../input/manifest.js";
import type { RunFlags } from "../input/run-flags.js";
import { warn } from "../input/warnings.js";
import { listNodes } from "../lookup/nodes.js";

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
  const nodes = await listNodes(client).catch((error: unknown) => {
    if (!isForbidden(error)) throw error;
    return [];
  });
  const selected = nodes.filter(selectorOf(clusterJobSpec.parse(spec)));
  if (selected.length === 0 || selected.some(({ labels }) => labelOf(labels, label) !== undefined)) return;
  const fault = `No selected node has the label ${label}, so they would all be in one group.`;
  if (by === undefined) warn(fault);
  else throw new UserError(`${fault}\nCorrect --by. \`kubectl get nodes --show-labels\` lists the labels.`);
}
