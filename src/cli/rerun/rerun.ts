import type { Command } from "commander";
import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { ClusterJob } from "../../api/cluster-job.js";
import { podSpecOf } from "../../api/fields/template-parts.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { withClient } from "../../kit/commands/with-client.js";
import {
  apiVersionOf,
  type Client,
  controllerOf,
  isForbidden,
  isNotFound,
  Secret,
  UserError,
} from "../../kit/index.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { listNames } from "../../run/status/messages.js";
import { nodesIn, storedResults } from "../../run/status/results.js";
import { refuseOwnedRun } from "../edit/node-setup.js";
import { userOf } from "../edit/notes.js";
import { authoredMetadata } from "../input/file/server-additions.js";
import { nodeNamesOf } from "../input/flag-values.js";
import type { FollowFlags } from "../input/follow-flags.js";
import { printInput, type RunManifest, randomSuffix } from "../input/manifest.js";
import { ignoreUnavailable } from "../lookup/errors.js";
import { nextCommand } from "../lookup/next-command.js";
import { getRun } from "../lookup/runs.js";
import { previewRun } from "../plan/preview.js";
import { startRun } from "../run/run-task.js";
import { type Payload, payloadIn, payloadNameOf, refuseIfAwaitsPayload } from "../task/payload.js";
import { warn } from "../view/warnings.js";

interface NodeFlags {
  failed?: boolean;
  waiting?: boolean;
  skipped?: boolean;
  nodes?: string[];
}

type NodeChoice = Pick<ClusterJob["spec"], "nodeNames" | "skipNodes">;

export async function rerun(program: Command, name: string, flags: NodeFlags & FollowFlags): Promise<void> {
  await withClient(program, async (client) => {
    void userOf(client);
    const source = await getRun(client, name);
    checkSource(program, source);
    const choice = chooseNodes(source, flags);
    const manifest = copyOf(source, choice);
    if (choice) await checkSelected(client, manifest);
    const input = { manifest, payload: await payloadOf(client, source) };
    if (flags.dryRun) printInput(input, flags.output);
    else await startRun(client, input, flags, program);
  });
}

function checkSource(program: Command, source: ClusterJob): void {
  refuseOwnedRun(program, source);
  refuseIfAwaitsPayload(source);
  if (!attemptHasEnded(source)) {
    throw new UserError(
      `${source.metadata.name} has not ended, so a node could run the task twice at once.\n` +
        `Wait for it, or cancel it first: ${sanitizeLine(nextCommand(program, source, "cancel"))}`,
    );
  }
  if (source.spec.maintenance && source.status?.nodeCounts?.failed) {
    warn(`A node that ${source.metadata.name} left cordoned stays so after a new run. \`retry\` would uncordon it.`);
  }
  const cronJob = controllerOf(source, ClusterCronJob);
  if (cronJob)
    warn(`The ClusterCronJob ${cronJob.name} will not know of the new run, so its own runs may overlap with it.`);
}

/** Undefined if no flag chooses nodes. The choice is never empty, since a run without `nodeNames` has every node. */
function chooseNodes({ metadata: { name }, spec, status }: ClusterJob, flags: NodeFlags): NodeChoice | undefined {
  const states = (["failed", "waiting", "skipped"] as const).filter((state) => flags[state]);
  if (states.length === 0 && !flags.nodes) return undefined;
  const results = storedResults(status);
  const spared = new Set(spec.skipNodes);
  const failed = flags.failed ? nodesIn(results, "Failed") : [];
  const waiting = nodesIn(results, "Waiting").filter((node) => !spared.has(node));
  const chosen = new Set([
    // Someone who has skipped a failed node wants it left alone.
    ...failed.filter((node) => !spared.has(node)),
    ...(flags.waiting ? waiting : []),
    ...(flags.skipped ? nodesIn(results, "Skipped") : []),
    ...(flags.nodes ? nodeNamesOf("--nodes", flags.nodes.join(",")) : []),
  ]);
  const tell = (what: string, nodes: string[]) => nodes.length > 0 && warn(`${what}: ${listNames(nodes)}.`);
  const isLeftOut = (node: string): boolean => !chosen.has(node);
  tell("These failed, but are in skipNodes and stay out", failed.filter(isLeftOut));
  if (flags.failed) tell("These never had their turn, and stay out without --waiting", waiting.filter(isLeftOut));
  tell(
    `These are in the skipNodes of ${name}, and will run now`,
    [...spared].filter((node) => chosen.has(node)),
  );
  if (chosen.size === 0) {
    throw new UserError(`${name} has no ${states.join(" or ")} node to run again, so nothing was started.`);
  }
  return { nodeNames: [...chosen].sort(), skipNodes: undefined };
}

/** Leaves out all that was done to the run while it was under way. */
function copyOf({ metadata, spec }: ClusterJob, choice: NodeChoice | undefined): RunManifest {
  const { attempt: _attempt, cancel: _cancel, suspend: _suspend, approvedGroupCount: _approved, ...settings } = spec;
  const stem = metadata.name
    .replace(/-rerun-\w{5}$/, "")
    .slice(0, 240)
    .replace(/\W+$/, "");
  return {
    apiVersion: apiVersionOf(ClusterJob),
    kind: ClusterJob.kind,
    metadata: { name: `${stem}-rerun-${randomSuffix()}`, namespace: metadata.namespace, ...authoredMetadata(metadata) },
    spec: { ...settings, ...choice } as RunManifest["spec"],
  };
}

/** The run's selectors still apply, and a chosen node that they rule out would be missing from the results. */
async function checkSelected(client: Client, manifest: RunManifest): Promise<void> {
  const preview = await previewRun(client, manifest).catch(ignoreUnavailable);
  if (!preview?.status?.results || preview.status.reason === "PlanTooLarge") return;
  const outside = manifest.spec.nodeNames?.filter((node) => !storedResults(preview.status).has(node)) ?? [];
  if (outside.length === 0) return;
  throw new UserError(
    `The run's selectors do not match ${sanitizeLine(listNames(outside))}.\nName only nodes that match with --nodes, or start a new run.`,
  );
}

async function payloadOf(client: Client, { metadata, spec }: ClusterJob): Promise<Payload> {
  const name = payloadNameOf(podSpecOf(spec));
  if (name === undefined) return new Map();
  try {
    return payloadIn(await client.get(Secret, { name, namespace: metadata.namespace }));
  } catch (error) {
    if (!isForbidden(error) && !isNotFound(error)) throw error;
    const cause = isNotFound(error)
      ? "which is gone"
      : `and you may not get secrets in namespace ${metadata.namespace}`;
    throw new UserError(
      `The script, files and secret variables of ${metadata.name} are in the Secret ${sanitizeLine(name)}, ${cause}.\n` +
        "Give the `run` command again, with --nodes.",
    );
  }
}
