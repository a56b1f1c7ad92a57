import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { serialize } from "../../kit/core/serialize.js";
import { UserError } from "../../kit/index.js";
import { describeObject, namingFile, readObjects } from "../input/file/read-object.js";
import { warn } from "../view/warnings.js";
import { convertObject } from "./convert.js";

const ADVICE = "Give a run-once DaemonSet, a system-upgrade-controller Plan or a BroadcastJob.";

async function convertFile(path: string): Promise<object[]> {
  const objects = await readObjects(path, ADVICE);
  const results = objects.map((object) => ({ ...convertObject(object), source: object }));
  for (const { source, notes } of results) for (const note of notes) warn(`${describeObject(source)}: ${note}`);
  if (!results.some(({ converted }) => converted)) throw new UserError(`it holds nothing to convert. ${ADVICE}`);
  // This also shows up a misspelt kind, which would otherwise look as if it had been converted.
  const unchanged = results.flatMap(({ converted, source }) => (converted ? [] : describeObject(source)));
  if (unchanged.length > 0) console.error(sanitizeLine(`Printed unchanged: ${unchanged.join(", ")}`));
  return results.map(({ converted, source }) => converted ?? source);
}

/** Prints nothing on standard output unless the whole file is good, since that output may be piped to kubectl. */
export async function printConverted(flags: { filename: string[]; namespace?: string }): Promise<void> {
  const [path = "-", ...others] = flags.filename;
  if (others.length > 0) throw new UserError("-f is given more than once. Convert one file at a time.");
  if (flags.namespace) warn("-n has no effect: each object keeps its namespace. Give -n to kubectl apply.");
  process.stdout.write(serialize(await namingFile(path, () => convertFile(path)), "yaml"));
}
