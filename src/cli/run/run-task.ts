import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { ConnectOptions } from "../../kit/client/kubeconfig.js";
import { interruption } from "../../kit/commands/interruption.js";
import { withClient } from "../../kit/commands/with-client.js";
import { type Client, UserError } from "../../kit/index.js";
import { userOf } from "../edit/notes.js";
import { checkFetch, fetcherFor } from "../fetch/fetcher.js";
import type { FollowFlags } from "../input/follow-flags.js";
import { inputFrom, printInput, type RunInput } from "../input/manifest.js";
import type { RunFlags } from "../input/run-flags.js";
import { nextCommand } from "../lookup/next-command.js";
import { checkExcludedNodes, checkGroupLabel } from "../plan/check-nodes.js";
import { checkStandalone, prepareCluster, whileDriving } from "../standalone/drive.js";
import { fetchCaveat } from "../view/awaited.js";
import { printReport } from "../view/history.js";
import { confirmRun } from "./confirm.js";
import { checkPayload, createRun } from "./create.js";
import { collectorFor, followToEnd } from "./follow-to-end.js";

export async function runTask(program: Command, command: Command): Promise<void> {
  const flags = command.opts<RunFlags & FollowFlags>();
  if (flags.dryRun) return printInput(await inputFrom(command, program.opts<ConnectOptions>().namespace), flags.output);
  await withClient(program, async (client) => {
    void userOf(client);
    const input = await inputFrom(command, client.namespace);
    await checkGroupLabel(client, input.manifest, flags);
    await checkExcludedNodes(client, flags);
    await startRun(client, input, flags, program);
  });
}

/** Checks, asks, creates the run and, without --detach, follows it to its end. */
export async function startRun(client: Client, input: RunInput, flags: FollowFlags, program: Command): Promise<void> {
  const { manifest } = input;
  await checkFetch(client, manifest, flags);
  await checkPayload(client, input);
  if (flags.standalone) await checkStandalone(client, manifest);
  if (!flags.yes) await confirmRun(client, manifest);
  const signal = interruption();
  if (flags.detach) return printDetached(await createRun(client, input), flags, program);

  const logs = await collectorFor(client, flags, signal);
  const files = await fetcherFor(client, manifest, flags.outputDir, signal);
  try {
    if (flags.standalone) await prepareCluster(client, signal);
    signal.throwIfAborted();
    const run = await createRun(client, input);
    console.error(`Created ClusterJob ${run.metadata.name} in namespace ${run.metadata.namespace}.`);
    await whileDriving(client, run, { standalone: flags.standalone, program, signal }, (signal) =>
      followToEnd(client, run, { program, flags, signal, logs, files }).catch((error) => {
        if (!signal.aborted || flags.standalone) throw error;
        const cancel = `To end it: ${nextCommand(program, run, "cancel")}`;
        throw new UserError(["Detached. The run goes on.", ...fetchCaveat(run), cancel].join("\n"));
      }),
    );
  } finally {
    await Promise.all([logs?.close(), files?.close()]);
  }
}

function printDetached(run: ClusterJob, { output }: FollowFlags, program: Command): void {
  if (output) printReport(run, output);
  else console.log(run.metadata.name);
  console.error(`Next: ${nextCommand(program, run, "status", "--watch")}`);
  if (!run.spec.maintenance) console.error("If no operator is running, add --standalone to that.");
}
