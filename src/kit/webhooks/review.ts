import { z } from "zod";
import type { Kind, KubeObject } from "../core/kind.js";
import { isResource } from "../schema/resource.js";

/** The request is no review that the API server would send. */
export class BadReview extends Error {}

export interface Answer {
  /** For the metrics. */
  result: "allowed" | "refused" | "converted" | "failed";
  review: object;
}

// During a server-side apply, even the metadata may be missing.
const AnyObject = z.object({ metadata: z.object({ finalizers: z.array(z.string()).nullish() }).optional() });

/** Only checks. Parsing would copy each object, and might drop keys. */
export const reviewedObject = z.custom<KubeObject & { spec?: unknown }>(
  (value) => AnyObject.safeParse(value).success,
  "expected a Kubernetes object",
);

export function parseReview<T>(schema: z.ZodType<T>, body: unknown): T {
  const { data, error } = schema.safeParse(body);
  if (error) throw new BadReview(error.issues.slice(0, 3).map(describe).join("; "));
  return data;
}

/**
 * Where a custom object's spec does not have the type that the author's code was promised. The API server asks for
 * defaults and conversions before it checks the schema.
 */
export function typeErrorsIn(kind: Kind, { spec }: { spec?: unknown }): string[] {
  if (!isResource(kind)) return [];
  const issues = z.object({ spec: kind.definition.spec }).safeParse({ spec }).error?.issues ?? [];
  return issues.filter(({ code }) => ["invalid_type", "invalid_value", "invalid_union"].includes(code)).map(describe);
}

function describe({ path, message }: z.core.$ZodIssue): string {
  return path.length > 0 ? `${path.join(".")}: ${message}` : message;
}
