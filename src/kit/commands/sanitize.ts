// Escape sequences are removed whole. Removing only the escape character would leave text such as "[31m" behind.
// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the point
const SEQUENCES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)/g;

// Control characters other than tab and newline, and the bidi marks that reorder text.
const CONTROLS = /[^\P{Cc}\t\n]|[\u202a-\u202e\u2066-\u2069]/gu;

/** Text from a node or the cluster, made safe for a terminal. It may be called on any piece of a stream. */
export function sanitizeForTerminal(text: string): string {
  return text.replace(SEQUENCES, "").replaceAll("\r\n", "\n").replace(CONTROLS, "\ufffd");
}

export function sanitizeLine(text: string): string {
  return sanitizeForTerminal(text).replace(/\s*[\n\t]\s*/g, " ");
}
