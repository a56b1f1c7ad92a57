import type { z } from "zod";
import type { Client } from "../client/client.js";
import type { Kind, KubeObject, ObjectMeta } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import type { Permission } from "./controller.js";

export interface AdmissionContext<T, Config = unknown> {
  /** The stored object, on an update. */
  old?: T;
  user: { username: string; groups: string[] };
  /** If true, nothing will be stored, so change nothing. */
  dryRun: boolean;
  config: Config;
  client: Client;
  log: Logger;
  /** Shows a warning to whoever sent the request. */
  warn(message: string): void;
}

/** What is wrong with an object. Nothing, or an empty list, admits it. */
// biome-ignore lint/suspicious/noConfusingVoidType: a check need not return
export type Problems = string | string[] | void;

export interface WebhookDefinition<T, Config extends z.ZodObject = z.ZodObject> {
  /** Fills in fields by changing the object, which is a copy. It runs on create and update. */
  default?(object: T, context: AdmissionContext<T, z.output<Config>>): void | Promise<void>;
  /** Runs on create and update, after all defaults. */
  validate?(object: T, context: AdmissionContext<T, z.output<Config>>): Problems | Promise<Problems>;
  validateDelete?(object: T, context: AdmissionContext<T, z.output<Config>>): Problems | Promise<Problems>;
  /** Only objects with these labels. */
  matchLabels?: Record<string, string>;
  /** What the API server does when the operator does not answer. Default: Fail. */
  failurePolicy?: "Fail" | "Ignore";
  /** The rights that `context.client` needs. */
  permissions?: Permission[];
  config?: Config;
}

export interface Webhook extends WebhookDefinition<KubeObject> {
  for: Kind;
}

export function defineWebhook<T extends KubeObject, Config extends z.ZodObject = z.ZodObject<Record<never, never>>>(
  kind: Kind<T, KubeObject>,
  definition: WebhookDefinition<NoInfer<T> & { metadata: ObjectMeta }, Config>,
): Webhook {
  // The cast is safe, because the server only passes a webhook objects of its own kind.
  return { ...definition, for: kind } as unknown as Webhook;
}
