// Who created or steered an object with the command line. Anyone who may edit the object can change these notes.

import * as z from "zod";
import { NOTES_ANNOTATION } from "./names.js";
import { parseAnnotation } from "./parse-annotation.js";

/** The user of a note, if the API server did not say who it was. */
export const UNKNOWN_USER = "(unknown)";

const MOST_NOTES = 32;
const LONGEST_TEXT = 256;

const Note = z.object({ action: z.string(), user: z.string(), time: z.string(), detail: z.string().optional() });
export type Note = z.infer<typeof Note>;

interface Annotated {
  metadata?: { annotations?: Record<string, string> };
}

/** Oldest first. The creation has the action "create". An annotation that someone has mangled counts as empty. */
export function notesOf(object: Annotated): Note[] {
  return parseAnnotation(z.array(Note), object.metadata?.annotations?.[NOTES_ANNOTATION]) ?? [];
}

/** The annotation with one more note. When it is full, the oldest note after the first makes room. */
export function withNote(object: Annotated, { action, user, time, detail }: Note): Record<string, string> {
  const notes = [...notesOf(object), { action, user: shortened(user), time, detail: detail && shortened(detail) }];
  notes.splice(1, Math.max(0, notes.length - MOST_NOTES));
  return { [NOTES_ANNOTATION]: JSON.stringify(notes) };
}

function shortened(text: string): string {
  return text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT - 1)}…` : text;
}
