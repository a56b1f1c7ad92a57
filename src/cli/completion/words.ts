// A quote may still be open, since the line ends at the cursor.
const PIECE = /(\s+)|\\(.?)|'([^']*)'?|"((?:[^"\\]|\\.?)*)"?|[^\s\\'"]+/gs;

/** Splits a line as a shell does, but expands nothing. The last word is the one at the cursor, and may be empty. */
export function splitWords(line: string): string[] {
  const words = [""];
  for (const [piece, space, escaped, single, double] of line.replaceAll("\\\n", "").trimStart().matchAll(PIECE)) {
    if (space) words.push("");
    else words[words.length - 1] += escaped ?? single ?? double?.replace(/\\([$`"\\])/g, "$1") ?? piece;
  }
  return words;
}

/** Replaces `~/` and exported variables, as in `--kubeconfig ~/prod.yaml`. The rest stays as typed. */
export function expandWord(word: string, env: NodeJS.ProcessEnv = process.env): string {
  return word.replace(/^~(?=\/)|\$(\w+)|\$\{(\w+)\}/g, (typed, bare, braced) => env[bare ?? braced ?? "HOME"] ?? typed);
}
