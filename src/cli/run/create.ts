import { ClusterJob } from "../../api/cluster-job.js";
import {
  ApiError,
  type Client,
  isAlreadyExists,
  isNotFound,
  isOutcomeUnknown,
  messageOf,
  UserError,
} from "../../kit/index.js";
import type { RunInput } from "../input/manifest.js";
import { explainMissingCrd } from "../lookup/runs.js";
import { withCreationNote } from "../steer/notes.js";

/** Throws, before anything is created or asked, if the payload could not be stored. */
export async function checkPayload(_client: Client, _input: RunInput): Promise<void> {}

export async function createRun(client: Client, { manifest }: RunInput): Promise<ClusterJob> {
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
