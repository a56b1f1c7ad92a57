import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { Client } from "../client/client.js";
import { messageOf } from "../core/errors.js";
import { asJson } from "../core/json.js";
import { type KubeObject, keyOf } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import type { AdmissionRoute } from "../install/webhooks.js";
import { type AdmissionContext, DEFAULT_TIMEOUT_SECONDS, type Webhook } from "../runtime/definitions/webhook.js";
import { isResource } from "../schema/resource.js";
import { jsonPatch, type PatchOperation } from "./json-patch.js";
import { type Answer, BadReview, parseReview, reviewedObject, typeErrorsIn } from "./review.js";

// A hook is given up before the API server gives up on us, so that the user learns the cause.
const HOOK_SHARE_OF_TIMEOUT = 0.8;

const AdmissionReview = z.object({
  apiVersion: z.literal("admission.k8s.io/v1"),
  kind: z.literal("AdmissionReview"),
  request: z.object({
    uid: z.string(),
    operation: z.enum(["CREATE", "UPDATE", "DELETE"]),
    name: z.string().default(""),
    namespace: z.string().optional(),
    userInfo: z.object({ username: z.string().default(""), groups: z.array(z.string()).default([]) }),
    object: reviewedObject.nullish(),
    oldObject: reviewedObject.nullish(),
    dryRun: z.boolean().default(false),
  }),
});

type Context = AdmissionContext<KubeObject, Record<string, unknown>>;
type Verdict = { problems?: string[]; patch?: PatchOperation[] };

export interface AdmissionOptions {
  client: Client;
  log: Logger;
  config?: Record<string, unknown>;
}

/** Answers an AdmissionReview. It throws only BadReview: a hook that fails refuses the object. */
export async function admit(route: AdmissionRoute, body: unknown, options: AdmissionOptions): Promise<Answer> {
  const { request, ...typeMeta } = parseReview(AdmissionReview, body);
  const { uid, operation, userInfo: user, dryRun } = request;
  const object = operation === "DELETE" ? request.oldObject : request.object;
  if (!object) throw new BadReview(`request: a ${operation} needs an object`);
  const old = (operation === "UPDATE" && request.oldObject) || undefined;

  const { webhook, action } = route;
  const { client, config = {} } = options;
  const log = options.log.child({ kind: webhook.for.kind, object: keyOf(request), operation });
  const warnings: string[] = [];
  // A warning travels in an HTTP header. The API server drops one that has a control character.
  const warn = (message: string) => void warnings.push(message.replace(/\p{Cc}+/gu, " "));
  const answer = (result: Answer["result"], response: object): Answer => ({
    result,
    review: { ...typeMeta, response: { uid, allowed: result === "allowed", warnings, ...response } },
  });

  async function judge(object: KubeObject, signal: AbortSignal): Promise<Verdict> {
    const context = { old, user, dryRun, config, client, log, signal, warn };
    if (operation === "DELETE") return verdictOf(await webhook.validateDelete?.(object, context));
    if (old && onlyRemovesFinalizers(object, old)) return {};
    if (action === "default") return applyDefaults(webhook, object, context);
    if (action === "validate-scale") return validateScale(webhook, object, context);
    return verdictOf(await webhook.validate?.(object, context));
  }

  try {
    const limitMs = (webhook.timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS) * 1000 * HOOK_SHARE_OF_TIMEOUT;
    const { problems = [], patch = [] } = await within(limitMs, (signal) => judge(object, signal));
    if (problems.length > 0) {
      log.debug({ problems }, "refused an object");
      return answer("refused", { status: { code: 403, reason: "Forbidden", message: problems.join("; ") } });
    }
    const encoded = Buffer.from(JSON.stringify(patch)).toString("base64");
    return answer("allowed", patch.length > 0 ? { patchType: "JSONPatch", patch: encoded } : {});
  } catch (err) {
    log.error({ err, webhook: route.path }, "a webhook failed");
    const hook = operation === "DELETE" ? "validateDelete" : action === "default" ? "default" : "validate";
    const message = `the operator's ${hook} hook for ${webhook.for.kind} failed: ${messageOf(err)}`;
    return answer("failed", { status: { code: 500, reason: "InternalError", message } });
  }
}

async function applyDefaults(
  webhook: Webhook,
  object: KubeObject & { spec?: unknown },
  context: Context,
): Promise<Verdict> {
  // The API server's own check comes next, and names the fields.
  if (typeErrorsIn(webhook.for, object).length > 0) return {};
  const changed = structuredClone(object);
  await webhook.default?.(changed, context);
  return { patch: jsonPatch(object, asJson(changed)) };
}

/** `kubectl scale` and autoscalers send only a number. The hook gets the object as it would be with that number. */
async function validateScale(webhook: Webhook, scale: KubeObject, context: Context): Promise<Verdict> {
  const { metadata: { name = "", namespace } = {}, spec } = scale as KubeObject & { spec?: { replicas?: number } };
  const old = await context.client.get(webhook.for, { name, namespace });
  if (Object.entries(webhook.matchLabels ?? {}).some(([key, value]) => old.metadata.labels?.[key] !== value)) return {};
  const path = (isResource(webhook.for) && webhook.for.definition.scale?.spec) || "";
  // A Scale leaves out a count of 0.
  const object = withValueAt(structuredClone(old), path.split(".").slice(1), spec?.replicas ?? 0) as KubeObject;
  return verdictOf(await webhook.validate?.(object, { ...context, old }));
}

function withValueAt(parent: unknown, [key, ...rest]: string[], value: unknown): unknown {
  if (key === undefined) return value;
  const fields = (parent ?? {}) as Record<string, unknown>;
  return { ...fields, [key]: withValueAt(fields[key], rest, value) };
}

function verdictOf(returned: unknown): Verdict {
  const problems = [returned ?? []].flat();
  // A `false` from untyped code must not admit the object.
  if (!problems.every((problem) => typeof problem === "string")) {
    throw new Error("it must return a string, a list of strings, or nothing");
  }
  return { problems: problems.filter(Boolean) };
}

/** An object that was stored before a rule existed could otherwise never be deleted. */
function onlyRemovesFinalizers(object: KubeObject, old: KubeObject): boolean {
  const rest = ({ metadata, ...fields }: KubeObject) => {
    const { finalizers, managedFields, resourceVersion, generation, ...others } = metadata ?? {};
    return { ...fields, metadata: others };
  };
  const addsNone = (object.metadata?.finalizers ?? []).every((each) => old.metadata?.finalizers?.includes(each));
  return Boolean(old.metadata?.deletionTimestamp) && addsNone && isDeepStrictEqual(rest(object), rest(old));
}

function within<T>(ms: number, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const late = new AbortController();
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      const error = new Error(`it did not end within ${ms / 1000} s`);
      reject(error);
      late.abort(error);
    }, ms);
    work(late.signal)
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}
