// A run's payload is its script, the files that it copies and the values of --secret-env. They travel in one Secret,
// which the pod refers to by a name that begins with "clusterjob-payload".
import type { ClusterJob } from "../../api/cluster-job.js";
import type { PodSpec } from "../../api/fields/template-parts.js";
import { AWAITS_PAYLOAD_ANNOTATION } from "../../api/names.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { apiVersionOf, type ObjectMeta, Secret, UserError } from "../../kit/index.js";
import { stepNamesOf } from "./steps.js";

/** The Secret's data, by key. */
export type Payload = Map<string, Buffer>;

type Variable = NonNullable<PodSpec["containers"][number]["env"]>[number];

const NAME = "clusterjob-payload";
const VARIABLE_PREFIX = "env.";
const MOST_BYTES = 2 ** 20;
// A key is stored twice, since managedFields lists it too.
const BYTES_PER_KEY = 40;

export const PAYLOAD_FOLDER = `/${NAME}`;

/** The steps that read the payload. Each has a key of its own name there. */
const STEPS_WITH_KEYS = ["script", "copy"];

export const isPayloadName = (name: unknown): name is string => typeof name === "string" && name.startsWith(NAME);

/** A valid name for a Secret, whatever the length of the run's. */
export const payloadNameFor = (run: string): string => `${NAME}-${run.slice(0, 200).replace(/\W+$/, "")}`;

export const keyOfVariable = (name: string): string => VARIABLE_PREFIX + name;

export function secretVariable(name: string): Variable {
  return { name, valueFrom: { secretKeyRef: { name: NAME, key: keyOfVariable(name) } } };
}

function referencesIn({ volumes = [], containers, initContainers = [] }: PodSpec) {
  const variables = [...containers, ...initContainers].flatMap(({ env = [] }) => env);
  return {
    volumes: volumes.flatMap(({ secret }) => (secret && isPayloadName(secret.secretName) ? [secret] : [])),
    keys: variables.flatMap(({ valueFrom: { secretKeyRef: key } = {} }) =>
      key && isPayloadName(key.name) ? [key] : [],
    ),
  };
}

/** The Secret that the pod takes its payload from, if it has one. */
export function payloadNameOf(pod: PodSpec): string | undefined {
  const { volumes, keys } = referencesIn(pod);
  return volumes[0]?.secretName ?? keys[0]?.name;
}

export function renamePayload(pod: PodSpec, name: string): void {
  const { volumes, keys } = referencesIn(pod);
  for (const volume of volumes) volume.secretName = name;
  for (const key of keys) key.name = name;
}

/** The names that were given to --secret-env. */
export function secretVariablesOf(pod: PodSpec): string[] {
  const keys = referencesIn(pod).keys.filter(({ key }) => key.startsWith(VARIABLE_PREFIX));
  return [...new Set(keys.map(({ key }) => key.slice(VARIABLE_PREFIX.length)))];
}

/** "script" and "copy", if the pod has those steps. */
export function payloadStepsOf(pod: PodSpec): string[] {
  return stepNamesOf(pod.containers[0]).filter((name) => STEPS_WITH_KEYS.includes(name));
}

/** Gives the pod the payload's volume if a step reads it, and takes it away if none does any more. */
export function fitPayloadVolume(pod: PodSpec): void {
  const [container] = pod.containers;
  const isNeeded = payloadStepsOf(pod).length > 0;
  const isOther = ({ name }: { name: string }): boolean => name !== NAME;
  if (!container || isNeeded === !(pod.volumes ?? []).every(isOther)) return;
  if (isNeeded) {
    // Everyone may read it, since the image's user need not be root.
    pod.volumes = [...(pod.volumes ?? []), { name: NAME, secret: { secretName: NAME, defaultMode: 0o444 } }];
    const mount = { name: NAME, mountPath: PAYLOAD_FOLDER, readOnly: true };
    container.volumeMounts = [...(container.volumeMounts ?? []), mount];
  } else {
    pod.volumes = pod.volumes?.filter(isOther);
    container.volumeMounts = container.volumeMounts?.filter(isOther);
  }
}

export function withoutSecretValues(payload: Payload): Payload {
  return new Map([...payload].filter(([key]) => !key.startsWith(VARIABLE_PREFIX)));
}

/** Throws if so many bytes, under so many keys, do not fit in a Secret. */
export function checkRoom(bytes: number, keys: number): void {
  if (bytes + keys * BYTES_PER_KEY <= MOST_BYTES) return;
  throw new UserError(
    "The script, files and secret variables come to more than 1 MiB, which is all that a Secret holds.\n" +
      "Put large files in an image and name it with --image, or let the task download them.",
  );
}

export function checkSize(payload: Payload): void {
  checkRoom(
    [...payload.values()].reduce((sum, { length }) => sum + length, 0),
    payload.size,
  );
}

export function secretOf(payload: Payload, metadata: ObjectMeta): Secret {
  const data = Object.fromEntries([...payload].map(([key, bytes]) => [key, bytes.toString("base64")]));
  return { apiVersion: apiVersionOf(Secret), kind: Secret.kind, metadata, immutable: true, data };
}

export function payloadIn({ data = {}, stringData = {} }: Pick<Secret, "data" | "stringData">): Payload {
  return new Map([
    ...Object.entries(data).map(([key, text]) => [key, Buffer.from(text, "base64")] as const),
    ...Object.entries(stringData).map(([key, text]) => [key, Buffer.from(text)] as const),
  ]);
}

/** True while the command that created the run has not stored its payload, and for good if that command was killed. */
export function awaitsPayload({ metadata, status }: ClusterJob): boolean {
  return metadata.annotations?.[AWAITS_PAYLOAD_ANNOTATION] !== undefined && !status?.nodeGroups?.length;
}

/** Without its payload no pod of the run can start, but it would still cordon and drain nodes. */
export function refuseIfAwaitsPayload(run: ClusterJob): void {
  if (!awaitsPayload(run)) return;
  throw new UserError(
    `${sanitizeLine(run.metadata.name)} lacks its script, files or secret variables: the command that created it did not finish.\n` +
      "No node has run it. Delete it, and give that command again.",
  );
}
