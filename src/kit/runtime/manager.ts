import { once, setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import type { Client } from "../client/client.js";
import { UserError } from "../core/errors.js";
import type { Logger } from "../core/log.js";
import type { Controller } from "./definitions/controller.js";
import { EventRecorder } from "./events.js";
import type { Metrics } from "./metrics.js";
import { Runner } from "./runner.js";
import { SharedCaches } from "./shared-caches.js";
import type { StatusWriter } from "./shared-status.js";

const SHUTDOWN_GRACE_MS = 10_000;

interface ManagerOptions {
  /** Used as the source of Events, and as the field manager for server-side apply. */
  name: string;
  client: Client;
  log: Logger;
  controllers: Controller[];
  /** Watch namespaced kinds only here. By default they are watched everywhere. */
  namespaces?: string[];
  /** The parsed settings of the whole operator. A setting that is missing gets its default. */
  config?: Record<string, unknown>;
  signal: AbortSignal;
  metrics?: Metrics;
  /** `isIdle` tells whether no reconcile is under way or due. */
  onStarted?(isIdle: () => boolean): void;
}

/**
 * Fills the caches, then runs the controllers until `signal` aborts. Rejects if the caches cannot be filled. On
 * shutdown, running reconciles get a few seconds to end. The client is left open.
 */
export async function runControllers(options: ManagerOptions): Promise<void> {
  const { name, client, log, controllers } = options;
  const runs = writersOf(name, controllers).map(([controller, writer]) => {
    return { controller, writer, config: configFor(controller, options.config) };
  });
  const stopping = new AbortController();
  const signal = AbortSignal.any([options.signal, stopping.signal]);
  setMaxListeners(0, signal);
  const caches = new SharedCaches(client, options);
  try {
    await caches.start(signal);
  } catch (error) {
    stopping.abort();
    if (!options.signal.aborted) throw error;
  }
  if (signal.aborted) return;

  const recorder = new EventRecorder(client, name, log);
  const services = { client, log, signal, caches, recorder, metrics: options.metrics };
  const queues = runs.map(({ controller, ...own }) => new Runner(controller, { ...services, ...own }).queue);
  options.onStarted?.(() => queues.every((queue) => queue.isIdle));
  log.info({ server: client.server }, "controller started");

  if (!options.signal.aborted) await once(options.signal, "abort");
  const finished = Promise.all(queues.map((queue) => queue.stop())).then(() => recorder.flush());
  await Promise.race([finished, sleep(SHUTDOWN_GRACE_MS, undefined, { ref: false })]);
  log.info("controller stopped");
}

/** Gives each controller a name of its own, for its metrics and its status fields. */
function writersOf(operator: string, controllers: Controller[]): [Controller, StatusWriter][] {
  const taken = controllers.flatMap(({ name }) => name ?? []);
  const repeated = taken.find((name, at) => taken.indexOf(name) !== at);
  if (repeated) throw new UserError(`Two controllers have the name "${repeated}". Give each its own.`);
  const named = controllers.map((controller) => {
    const kind = controller.for.kind.toLowerCase();
    let name = controller.name ?? kind;
    for (let number = 2; !controller.name && taken.includes(name); number++) name = `${kind}-${number}`;
    taken.push(name);
    return { controller, name };
  });
  return named.map(({ controller, name }) => {
    const { group, kind } = controller.for;
    const siblings = named.flatMap(({ controller: { for: other }, name: otherName }) =>
      otherName !== name && other.group === group && other.kind === kind ? otherName : [],
    );
    return [controller, { operator, controller: name, siblings }];
  });
}

/** What is given is not parsed again, since a schema's output need not be valid input. */
function configFor({ config: schema }: Controller, given: Record<string, unknown> = {}): Record<string, unknown> {
  const settings = Object.entries(schema?.shape ?? {}).map(([key, field]) => {
    if (given[key] !== undefined) return [key, given[key]];
    const fallback = z.safeParse(field, undefined);
    if (!fallback.success) throw new UserError(`The setting ${key} has no default. Give it a value.`);
    return [key, fallback.data];
  });
  return Object.fromEntries(settings);
}
