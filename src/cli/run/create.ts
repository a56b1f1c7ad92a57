import { ClusterJob } from "../../api/cluster-job.js";
import { podSpecOf } from "../../api/fields/template-parts.js";
import { AWAITS_PAYLOAD_ANNOTATION } from "../../api/names.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import {
  ApiError,
  type Client,
  isAlreadyExists,
  isNotFound,
  isOutcomeUnknown,
  messageOf,
  ownerReferenceTo,
  Secret,
  UserError,
} from "../../kit/index.js";
import { annotationPath, withCreationNote } from "../edit/notes.js";
import { type RunInput, type RunManifest, randomSuffix, refuseMissingFiles } from "../input/manifest.js";
import { explainMissingCrd } from "../lookup/errors.js";
import { isAllowed } from "../lookup/rights.js";
import {
  checkSize,
  keyOfVariable,
  type Payload,
  payloadNameFor,
  payloadNameOf,
  renamePayload,
  secretOf,
  secretVariablesOf,
} from "../task/payload.js";

/** The payload with the values of --secret-env. Throws if a part is missing, or if it is too large. */
function completePayload(input: RunInput): Payload {
  refuseMissingFiles(input);
  const payload = new Map(input.payload);
  for (const name of secretVariablesOf(podSpecOf(input.manifest.spec))) {
    if (payload.has(keyOfVariable(name))) continue;
    const value = process.env[name];
    // CI systems give an empty value for a secret that they do not have.
    if (!value) {
      const state = value === undefined ? "not set" : "empty";
      throw new UserError(
        sanitizeLine(`--secret-env ${name}: that variable is ${state}. Export it with its value first.`),
      );
    }
    payload.set(keyOfVariable(name), Buffer.from(value));
  }
  checkSize(payload);
  return payload;
}

/** Throws, before anything is created or asked, if the payload could not be stored. */
export async function checkPayload(client: Client, input: RunInput): Promise<void> {
  const { metadata, spec } = input.manifest;
  if (payloadNameOf(podSpecOf(spec)) === undefined) return;
  completePayload(input);
  const { name, namespace = client.namespace } = metadata;
  const [mayCreate, mayPatch] = await Promise.all([
    isAllowed(client, { kind: Secret, namespace }, "create"),
    isAllowed(client, { kind: ClusterJob, namespace, name }, "patch"),
  ]);
  const lacking = [...(mayCreate ? [] : ["create secrets"]), ...(mayPatch ? [] : ["patch clusterjobs"])];
  if (lacking.length === 0) return;
  throw new UserError(
    `--script, --copy and --secret-env travel in a Secret, and you may not ${lacking.join(" or ")} in namespace ${namespace}.\n` +
      "Ask for that right, or use --shell and --env-from-secret, which need none.",
  );
}

/**
 * A Secret can name its owner only once that exists. So a run with a payload is created suspended, and released when
 * its Secret is there: no Secret is ever without an owner, and no node starts without its payload.
 */
export async function createRun(client: Client, input: RunInput): Promise<ClusterJob> {
  if (payloadNameOf(podSpecOf(input.manifest.spec)) === undefined) return submit(client, input.manifest);
  const payload = completePayload(input);
  const suspended = structuredClone(input.manifest);
  // The Secret of an earlier run of this name may still be waiting for the garbage collector.
  const secretName = `${payloadNameFor(suspended.metadata.name)}-${randomSuffix(10)}`;
  renamePayload(podSpecOf(suspended.spec), secretName);
  suspended.spec.suspend = true;
  suspended.metadata.annotations = { ...suspended.metadata.annotations, [AWAITS_PAYLOAD_ANNOTATION]: secretName };
  const run = await submit(client, suspended);

  const { name, namespace, uid } = run.metadata;
  // To block the owner's deletion takes a right that editors do not have.
  const ownerReferences = [{ ...ownerReferenceTo(ClusterJob, run), blockOwnerDeletion: false }];
  try {
    await client.create(Secret, secretOf(payload, { name: secretName, namespace, ownerReferences }));
  } catch (error) {
    return withdraw(client, run, `The run's Secret could not be created: ${messageOf(error)}`);
  }
  try {
    const release = [
      { op: "test", path: "/metadata/uid", value: uid },
      { op: "remove", path: annotationPath(AWAITS_PAYLOAD_ANNOTATION) },
      { op: "add", path: "/spec/suspend", value: input.manifest.spec.suspend ?? false },
    ];
    return await client.patch(ClusterJob, run.metadata, release, { type: "json" });
  } catch (error) {
    if (!isOutcomeUnknown(error)) return withdraw(client, run, `The run could not be started: ${messageOf(error)}`);
    throw new UserError(
      `${messageOf(error)}\n${name} exists, and may have started: check \`clusterjob status\` before you try again.`,
    );
  }
}

/** Deletes a run that no node has started, and throws. */
async function withdraw(client: Client, { metadata }: ClusterJob, cause: string): Promise<never> {
  const outcome = await client.delete(ClusterJob, metadata, { uid: metadata.uid }).then(
    () => "The run is deleted again.",
    () => `${metadata.name} is left suspended: delete it before you try again.`,
  );
  throw new UserError(`${cause}\nNo node has run the task. ${outcome}`);
}

async function submit(client: Client, manifest: RunManifest): Promise<ClusterJob> {
  const { name, namespace } = manifest.metadata;
  try {
    const noted = await withCreationNote(client, manifest);
    return await client.create(ClusterJob, noted).catch((error) => explainMissingCrd(error, client));
  } catch (error) {
    if (isAlreadyExists(error)) {
      throw new UserError(
        `A ClusterJob "${name}" exists in namespace ${namespace}.\nChoose another name, or retry or delete that one.`,
      );
    }
    if (isNotFound(error)) throw new UserError(`${messageOf(error)}.\nCreate it, or choose another with -n.`);
    if (!isOutcomeUnknown(error) || (!(error instanceof ApiError) && /ECONNREFUSED|ENOTFOUND/.test(messageOf(error))))
      throw error;
    // The create may have succeeded, and then repeating the command would run the task twice on every node.
    throw new UserError(
      `${messageOf(error)}\nThe run may exist all the same: check \`clusterjob status\` before you try again.`,
    );
  }
}
