import type { Command } from "commander";
import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { ClusterJob } from "../../api/cluster-job.js";
import { NodeSetup } from "../../api/node-setup.js";
import { CRON_OWNERSHIP } from "../../cron/run-view.js";
import { warnOfCordons, warnOfStartupTaint } from "../../install/uninstall.js";
import { interruption } from "../../kit/commands/interruption.js";
import { type Client, type Kind, messageOf, UserError } from "../../kit/index.js";
import { viewOwnedRun } from "../../owner/owned-run.js";
import { SETUP_OWNERSHIP } from "../../setup/state/run-view.js";
import { ignoreUnavailable } from "../lookup/errors.js";
import { waitUntilDone } from "../lookup/leftovers.js";
import { objectNamed } from "../lookup/named.js";
import { nextCommand } from "../lookup/next-command.js";
import { withKindInName } from "../lookup/node-setups.js";
import type { Scope } from "../standalone/scope.js";
import { warn } from "../view/warnings.js";
import { Deletion } from "./deletion.js";

/** The ClusterCronJob or NodeSetup that still has its finalizer on this run. */
function finalizingOwnerOf(run: ClusterJob): Scope["owner"] {
  for (const ownership of [CRON_OWNERSHIP, SETUP_OWNERSHIP]) {
    const { namespace, ownerName, finalizerIndex } = viewOwnedRun(run, ownership);
    if (finalizerIndex >= 0) return { kind: ownership.kind, ref: { namespace, name: ownerName } };
  }
  return undefined;
}

/** Only the owner's controller removes that finalizer. Unless the owner is being deleted, it would also start new runs. */
async function refuseLiveOwner(program: Command, client: Client, run: ClusterJob): Promise<void> {
  const owner = finalizingOwnerOf(run);
  const found = owner && (await client.find(owner.kind, owner.ref));
  if (!owner || !found || found.metadata.deletionTimestamp) return;
  const named = owner.kind === NodeSetup ? withKindInName(owner.ref) : found;
  throw new UserError(
    `${run.metadata.name} belongs to the ${owner.kind.kind} ${owner.ref.name}, which only the operator serves.\n` +
      `Start the operator, or delete the owner: ${nextCommand(program, named, "delete", "--standalone")}`,
  );
}

export async function deleteNamed(
  program: Command,
  client: Client,
  name: string,
  { standalone }: { standalone?: boolean },
): Promise<void> {
  const { run, cronJob, setup } = await objectNamed(client, name);
  const target = run ?? cronJob ?? setup;
  const kind: Kind = run ? ClusterJob : cronJob ? ClusterCronJob : NodeSetup;
  const { metadata } = target;
  const deletion = new Deletion(client, kind, target);
  const { runs } = await deletion.read();

  /** A cron job goes at once, so only its runs can be named again. */
  function standaloneCommands(): string[] {
    const named = cronJob ? deletion.runsWithOurFinalizer : [setup ? withKindInName(metadata) : target];
    return named.map((each) => nextCommand(program, each, "delete", "--standalone"));
  }
  const offer = () =>
    standaloneCommands()
      .map((command) => `\nIf no operator is running: ${command}`)
      .join("");

  const owner = run ? finalizingOwnerOf(run) : { kind, ref: metadata };
  const session = standalone
    ? await (await import("../standalone/session.js")).Session.open(client, {
        target: metadata,
        runs,
        owner,
        isDeletion: true,
      })
    : undefined;
  if (run && session && session.otherDriver !== "operator") await refuseLiveOwner(program, client, run);

  const signal = interruption();
  await client.delete(kind, metadata, { uid: metadata.uid });
  const wait = (signal: AbortSignal) => waitUntilDone(() => deletion.whatRemains(session ? () => "" : offer), signal);
  await (session ? session.during(signal, wait) : wait(signal)).catch((error) => {
    const state = `${kind.kind} ${metadata.name} is being deleted, and may not have left its nodes yet.`;
    throw new UserError(`${messageOf(error)}\n${state}${offer()}`, { cause: error });
  });

  console.log(`Deleted ${kind.kind} ${metadata.name} in namespace ${metadata.namespace}.`);
  if (setup) warnOfStartupTaint(setup);
  if (!run || run.spec.maintenance) {
    await warnOfCordons(client, [metadata.uid, ...deletion.runs.keys()]).catch(ignoreUnavailable);
  }
  if (deletion.silentNodes) {
    warn(`its pods on ${deletion.silentNodes} are not gone, and may still be running.`);
    console.error("They go when those nodes answer again, or are deleted.");
    process.exitCode = 1;
  }
}
