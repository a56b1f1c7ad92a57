import type * as z from "zod";

/** Reads an annotation that holds JSON. Anyone may have edited it, so text that does not fit the schema counts as none. */
export function parseAnnotation<T>(schema: z.ZodType<T>, text: string | undefined): T | undefined {
  try {
    return text === undefined ? undefined : schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
