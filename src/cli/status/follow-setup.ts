import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { pino } from "pino";
import { NodeSetup } from "../../api/node-setup.js";
import { Informer } from "../../kit/cache/informer.js";
import { type Client, defineSource, UserError } from "../../kit/index.js";
import { hasCurrentStatus, stateOfSetup } from "../lookup/node-setups.js";
import { installStep, PICK_UP_MS } from "../view/awaited.js";
import { commandAwaited, headlineOfSetup } from "./node-setups.js";

const FRAME_MS = 200;

/**
 * Prints each change of a NodeSetup's progress on standard error, and resolves once it is Ready or Stalled.
 * Rejects with `signal.reason`, or with a UserError if it is deleted.
 */
export async function followSetup(
  program: Command,
  client: Client,
  { metadata }: NodeSetup,
  interrupted: AbortSignal,
): Promise<NodeSetup> {
  const { name, namespace, uid } = metadata;
  const finished = new AbortController();
  const signal = AbortSignal.any([interrupted, finished.signal]);
  const log = pino({ level: "warn" }, { write: () => console.error("The watch broke. Trying again.") });
  const source = defineSource(NodeSetup, { namespace, fieldSelector: `metadata.name=${name}` });
  const informer = new Informer(client, source, { log });
  let shown: string[] = [];
  let observedAt = Date.now();
  try {
    await informer.start(signal);
    for (;;) {
      const setup = informer.store.get(metadata);
      if (setup?.metadata.uid !== uid) throw new UserError(`NodeSetup ${name} was deleted.`);
      if (stateOfSetup(setup) !== "Reconciling") return setup;
      const lines = [...headlineOfSetup(setup), commandAwaited(setup, program)?.join(" ") ?? []].flat();
      if (hasCurrentStatus(setup) || setup.metadata.deletionTimestamp) observedAt = Date.now();
      if (Date.now() - observedAt > PICK_UP_MS) lines.push(installStep(program).join(" "));
      for (const line of lines) if (!shown.includes(line)) console.error(line);
      shown = lines;
      await sleep(FRAME_MS, undefined, { signal });
    }
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    finished.abort();
  }
}
