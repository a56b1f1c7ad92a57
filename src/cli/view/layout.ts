import cliTruncate from "cli-truncate";
import stringWidth from "string-width";

/** Cuts plain text to a number of terminal columns. */
export function fit(text: string, width: number, position: "start" | "end" = "end"): string {
  // cli-truncate and string-width can disagree about emoji and combining marks.
  for (let room = width; room > 0; room--) {
    const cut = cliTruncate(text, room, { position });
    if (stringWidth(cut) <= width) return cut;
  }
  return "";
}

export function pad(text: string, width: number): string {
  return text + " ".repeat(Math.max(0, width - stringWidth(text)));
}

export function widest(texts: readonly string[]): number {
  return texts.reduce((width, text) => Math.max(width, stringWidth(text)), 0);
}

/** Aligned columns, as kubectl prints them. */
export function table(rows: readonly string[][]): string[] {
  const widths = rows[0]?.map((_, column) => widest(rows.map((row) => row[column] ?? ""))) ?? [];
  return rows.map((row) =>
    row
      .map((cell, column) => pad(cell, widths[column] ?? 0))
      .join("   ")
      .trimEnd(),
  );
}

/** Puts a blank line between the parts that are not empty. */
export function paragraphs(...parts: string[][]): string {
  return parts.flatMap((lines) => (lines.length > 0 ? lines.join("\n") : [])).join("\n\n");
}

export function chunks<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
}

/** A table of objects. The first cell of each row is the namespace, which shows only `withNamespace`. */
export function objectTable(header: string[], rows: string[][], withNamespace: boolean): string {
  return table([header, ...rows].map((row) => row.slice(withNamespace ? 0 : 1))).join("\n");
}
