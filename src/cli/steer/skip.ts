import type { Command } from "commander";
import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { ClusterJob } from "../../api/cluster-job.js";
import type { Result } from "../../api/cluster-job-status.js";
import { NodeSetup } from "../../api/node-setup.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, hasCode, type Kind, type KubeObject, type Stored, UserError } from "../../kit/index.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { listNames } from "../../run/status/messages.js";
import { readResults } from "../../run/status/results.js";
import { patchWithNote, userOf } from "../edit/notes.js";
import { changedMeanwhile } from "../edit/run.js";
import { runsOf } from "../lookup/cron-jobs.js";
import { getOrExplain, ignoreUnavailable } from "../lookup/errors.js";
import { objectNamed } from "../lookup/named.js";
import { nextCommand } from "../lookup/next-command.js";
import { activeRollout, owningSetup, withKindInName } from "../lookup/node-setups.js";
import { absentNodes } from "../lookup/nodes.js";
import { table } from "../view/layout.js";
import { warn } from "../view/warnings.js";

type Target = KubeObject & Pick<ClusterJob | ClusterCronJob | NodeSetup, "spec">;

interface Request {
  program: Command;
  client: Client;
  nodes: string[];
}

const MOST_TRIES = 20;

/** Writes only if the spec is as it was read, and otherwise reads again, so that nobody's nodes get lost. */
async function addToList<T extends Target>(
  kind: Kind<T, KubeObject>,
  first: Stored<T>,
  { client, nodes }: Request,
): Promise<Stored<T>> {
  const { name, uid } = first.metadata;
  for (let target = first, tries = 1; ; tries++) {
    const { spec, metadata }: Stored<Target> = target;
    const [path, listed = []] =
      "clusterJobTemplate" in spec
        ? ["/spec/clusterJobTemplate/spec/skipNodes", spec.clusterJobTemplate.spec.skipNodes]
        : ["/spec/skipNodes", spec.skipNodes];
    const added = nodes.filter((node) => !listed.includes(node));
    if (added.length === 0) return target;
    try {
      const patch = [
        { op: "test", path: "/metadata/generation", value: metadata.generation },
        { op: "add", path, value: [...listed, ...added] },
      ];
      return await patchWithNote(client, kind, target, { action: "skip", detail: added.join(", "), patch });
    } catch (error) {
      if (!hasCode(error, 422)) throw error;
      target = await getOrExplain(client, kind, name);
      if (target.metadata.uid === uid && target.metadata.generation === metadata.generation) throw error;
      if (target.metadata.uid !== uid || tries === MOST_TRIES) throw changedMeanwhile(name);
    }
  }
}

/** A node may still join under such a name, so this is no error. */
async function warnOfAbsentNodes({ client, nodes }: Request): Promise<void> {
  const absent = await absentNodes(client, nodes);
  if (absent.length > 0) warn(`There is no node ${listNames(absent)} just now. Check the spelling.`);
}

function fateOf({ state }: Result, run: ClusterJob): string {
  if (state === "Succeeded") return "has already succeeded";
  if (state === "Skipped") return "is already skipped";
  if (state === "Running") return "is running, and finishes. If it fails, a retry skips it";
  if (state === "Failed") return "has failed. A retry skips it";
  return attemptHasEnded(run) ? "has not run. A retry skips it" : "is skipped, unless it has only just started";
}

function fateLines(nodes: string[], run: ClusterJob | undefined, otherwise: string): string[] {
  const results = readResults(run?.status?.results);
  const rows = nodes.map((node) => {
    const result = results.get(node);
    return [`  ${node}`, `${run && result ? fateOf(result, run) : otherwise}.`];
  });
  return table(rows);
}

async function skipInRun(found: ClusterJob, request: Request): Promise<string[]> {
  const { program, nodes } = request;
  const { metadata, status } = found;
  const owner = owningSetup(found);
  if (owner) {
    const command = sanitizeLine(nextCommand(program, owner, "skip", ...nodes));
    throw new UserError(`${metadata.name} belongs to a NodeSetup, which decides what is skipped.\nUse: ${command}`);
  }
  const results = readResults(status?.results);
  const unknown = nodes.filter((node) => !results.has(node));
  if (results.size === 0) await warnOfAbsentNodes(request);
  else if (unknown.length > 0) {
    const choice = sanitizeLine(listNames([...results.keys()].sort()));
    throw new UserError(
      `${metadata.name} has no node ${listNames(unknown)}, so nothing was done.\nChoose from ${choice}.`,
    );
  }
  if (status?.phase === "Completed") return [`${metadata.name} has already completed, so nothing was done.`];

  const run = await addToList(ClusterJob, found, request);
  const next = attemptHasEnded(run)
    ? nextCommand(program, run, "retry")
    : nextCommand(program, run, "status", "--watch");
  return [
    `In the skipNodes of ${metadata.name}:`,
    ...fateLines(nodes, run, "is skipped when the plan is made"),
    `Next: ${next}`,
  ];
}

async function skipInSetup(found: NodeSetup, request: Request): Promise<string[]> {
  const { program, client, nodes } = request;
  const { metadata } = found;
  await warnOfAbsentNodes(request);
  const setup = await addToList(NodeSetup, found, request);
  const rollout = await activeRollout(client, setup).catch(ignoreUnavailable);
  return [
    `In the skipNodes of nsu/${metadata.name}, also for later revisions:`,
    ...fateLines(nodes, rollout, "is skipped from now on"),
    `Next: ${nextCommand(program, withKindInName(metadata), "status")}`,
  ];
}

async function skipInCronJob(found: ClusterCronJob, request: Request): Promise<string[]> {
  const { program, client, nodes } = request;
  const { metadata } = found;
  await warnOfAbsentNodes(request);
  await addToList(ClusterCronJob, found, request);
  const runs = (await runsOf(client, found).catch(ignoreUnavailable)) ?? [];
  const unchanged = runs.flatMap((run) => {
    const results = readResults(run.status?.results);
    const mayStart = (node: string) => results.size === 0 || results.get(node)?.state === "Waiting";
    const left = nodes.filter((node) => mayStart(node) && !run.spec.skipNodes?.includes(node));
    if (attemptHasEnded(run) || left.length === 0) return [];
    return `The active run is not changed. To skip there too: ${nextCommand(program, run, "skip", ...left)}`;
  });
  return [
    `In the skipNodes of ${metadata.name}:`,
    ...fateLines(nodes, undefined, "is skipped in every later run"),
    ...unchanged,
  ];
}

/** Resolves with what to tell the user. */
export async function skipNodes(program: Command, client: Client, name: string, nodes: string[]): Promise<string[]> {
  void userOf(client);
  const request = { program, client, nodes };
  const { run, cronJob, setup } = await objectNamed(client, name);
  if (setup) return skipInSetup(setup, request);
  return cronJob ? skipInCronJob(cronJob, request) : skipInRun(run, request);
}
