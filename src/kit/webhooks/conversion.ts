import { z } from "zod";
import { messageOf } from "../core/errors.js";
import { apiVersionOf, type Kind, type KubeObject, keyOf } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import type { Version } from "../schema/version.js";
import { type Answer, parseReview, reviewedObject, typeErrorsIn } from "./review.js";

const ConversionReview = z.object({
  apiVersion: z.literal("apiextensions.k8s.io/v1"),
  kind: z.literal("ConversionReview"),
  request: z.object({ uid: z.string(), desiredAPIVersion: z.string(), objects: z.array(reviewedObject) }),
});

const QUIET_MS = 60_000;
const logged = new WeakMap<Logger, { since: number; failures: Set<string> }>();

/** The API server asks again several times a second while a stored object cannot be converted. */
function isNews(log: Logger, failure: string): boolean {
  let recent = logged.get(log);
  if (!recent || Date.now() - recent.since > QUIET_MS) {
    recent = { since: Date.now(), failures: new Set() };
    logged.set(log, recent);
  }
  if (recent.failures.has(failure)) return false;
  recent.failures.add(failure);
  return true;
}

/** Answers a ConversionReview. It throws only BadReview. The protocol lets the objects fail only all together. */
export function convert(versions: Version[], body: unknown, log: Logger): Answer {
  const { request, ...typeMeta } = parseReview(ConversionReview, body);
  const { uid, desiredAPIVersion: desired, objects } = request;
  const convertedObjects: KubeObject[] = [];
  for (const object of objects) {
    try {
      convertedObjects.push(convertOne(versions, object, desired));
    } catch (err) {
      const key = keyOf({ name: "", ...object.metadata });
      // An object that is being written has not been checked yet. If it is ill-formed, the writer is at fault.
      const source = versions.flatMap((each) => [each, each.stored]).find(is(object.kind, object.apiVersion));
      const typeErrors = source ? typeErrorsIn(source, object) : [];
      if (isNews(log, `${object.kind} ${key} ${desired}`)) {
        log[typeErrors.length > 0 ? "info" : "error"]({ err, kind: object.kind, object: key }, "a conversion failed");
      }
      const cause = typeErrors.join("; ") || messageOf(err);
      const message = `cannot convert ${object.kind} ${key} from ${object.apiVersion} to ${desired}: ${cause}`;
      return { result: "failed", review: { ...typeMeta, response: { uid, result: { status: "Failure", message } } } };
    }
  }
  const response = { uid, result: { status: "Success" }, convertedObjects };
  return { result: "converted", review: { ...typeMeta, response } };
}

function convertOne(versions: Version[], object: KubeObject, desired: string): KubeObject {
  /** Undefined for the stored version. */
  function versionFor(apiVersion: string | undefined): Version | undefined {
    const matches = is(object.kind, apiVersion);
    const version = versions.find(matches);
    if (version || versions.some(({ stored }) => matches(stored))) return version;
    throw new Error(`the operator does not know ${apiVersion}`);
  }
  const [from, to] = [versionFor(object.apiVersion), versionFor(desired)];
  if (from === to) return object;
  const stored = from ? from.toStored(object) : object;
  return to ? to.fromStored(stored) : stored;
}

function is(name: string | undefined, apiVersion: string | undefined): (kind: Kind) => boolean {
  return (kind) => kind.kind === name && apiVersionOf(kind) === apiVersion;
}
