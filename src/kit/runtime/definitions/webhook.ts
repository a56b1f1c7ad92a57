import type { z } from "zod";
import type { Client } from "../../client/client.js";
import { UserError } from "../../core/errors.js";
import type { Kind, KubeObject, ObjectMeta } from "../../core/kind.js";
import type { Logger } from "../../core/log.js";
import type { Verb } from "../../core/verb.js";
import type { Permission } from "./controller.js";

export const DEFAULT_TIMEOUT_SECONDS = 10;
const LONGEST_TIMEOUT_SECONDS = 30;

export interface AdmissionContext<T, Config = unknown> {
  /** The stored object, on an update. */
  old?: T;
  user: { username: string; groups: string[] };
  /** If true, nothing will be stored, so change nothing. */
  dryRun: boolean;
  config: Config;
  client: Client;
  log: Logger;
  /** Aborts when the hook has taken too long, and the request has been refused. */
  signal: AbortSignal;
  /** Shows a warning to whoever sent the request. */
  warn(message: string): void;
}

/** What is wrong with an object. Nothing, or an empty list, admits it. */
// biome-ignore lint/suspicious/noConfusingVoidType: a check need not return
export type Problems = string | string[] | void;

/**
 * A `generateName` has become a name by the time of validation.
 *
 * @inline
 */
type Named<T> = T & { metadata: { name: string } };

export interface WebhookDefinition<T, Config extends z.ZodObject = z.ZodObject> {
  /**
   * Fills in fields by changing the object, which is a copy. It runs on create and update, perhaps twice, so a second
   * run must change nothing. The schema's own defaults are already there, but its limits and rules are checked later.
   * An object of a `defineResource` kind with a missing field or a wrong type skips this, and is then refused by its
   * schema. So make a field optional if this is to fill it in.
   */
  default?(object: T, context: AdmissionContext<T, z.output<Config>>): void | Promise<void>;
  /**
   * Runs on create and update, after all defaults and the schema's checks. If the kind has `scale`, it also runs on
   * `kubectl scale`, which needs the right to get the object. A controller for the kind has that right.
   */
  validate?(object: Named<T>, context: AdmissionContext<T, z.output<Config>>): Problems | Promise<Problems>;
  /** Runs on delete, also when the garbage collector or the deletion of a namespace asks. */
  validateDelete?(object: Named<T>, context: AdmissionContext<T, z.output<Config>>): Problems | Promise<Problems>;
  /** Only objects with these labels. */
  matchLabels?: Record<string, string>;
  /**
   * What the API server does when the operator does not answer. Default: Fail. Choose Ignore for Nodes, or no node
   * could join a cluster in which the operator has nowhere to run.
   */
  failurePolicy?: "Fail" | "Ignore";
  /** How long the API server waits, from 1 to 30. A hook has four fifths of this time. Default: 10. */
  timeoutSeconds?: number;
  /** The rights that `context.client` needs. */
  permissions?: Permission<Verb>[];
  config?: Config;
}

export interface Webhook extends WebhookDefinition<KubeObject> {
  for: Kind;
  validate?(object: KubeObject, context: AdmissionContext<KubeObject>): Problems | Promise<Problems>;
  validateDelete?: Webhook["validate"];
}

/**
 * Defines admission hooks for a kind, which may be built in. List the result in the operator's `webhooks`. Requests in
 * other versions of the kind are converted to this one first. A hook that throws or takes too long refuses the request.
 *
 * No hook sees a change of status, or an update that only removes finalizers from an object that is being deleted. For
 * a kind that is not the operator's own, no hook sees the operator's namespace, kube-system or kube-node-lease, so that
 * the operator and the cluster can always start.
 *
 * @example
 * const services = defineWebhook(Service, {
 *   default(service) {
 *     service.metadata.labels = { team: "unknown", ...service.metadata.labels };
 *   },
 *   validate(service, { old }) {
 *     if (service.spec?.type === "NodePort" && old?.spec?.type !== "NodePort") return "spec.type: use a LoadBalancer";
 *   },
 * });
 * defineOperator({ name: "policy", controllers: [], webhooks: [services] });
 */
export function defineWebhook<T extends KubeObject, Config extends z.ZodObject = z.ZodObject<Record<never, never>>>(
  kind: Kind<T, KubeObject>,
  definition: WebhookDefinition<NoInfer<T> & { metadata: ObjectMeta }, Config>,
): Webhook {
  const { timeoutSeconds = DEFAULT_TIMEOUT_SECONDS } = definition;
  if (!Number.isInteger(timeoutSeconds) || timeoutSeconds < 1 || timeoutSeconds > LONGEST_TIMEOUT_SECONDS) {
    throw new UserError(
      `The webhook for ${kind.kind} has timeoutSeconds ${timeoutSeconds}. Give a whole number from 1 to ${LONGEST_TIMEOUT_SECONDS}.`,
    );
  }
  // The cast is safe, because the server only passes a webhook objects of its own kind.
  return { ...definition, for: kind } as unknown as Webhook;
}
