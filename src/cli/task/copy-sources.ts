import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, join, posix, sep } from "node:path";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { messageOf, UserError } from "../../kit/index.js";
import { checkRoom } from "./payload.js";

/** A file, or without `content` a folder. The path is the one on the node. */
interface CopiedPath {
  path: string;
  mode: number;
  content?: Buffer;
}

/** What one --copy puts in place. A folder comes before what it holds. */
export interface Copy {
  path: string;
  entries: CopiedPath[];
}

// Windows says of every file that all users may write to it.
const MODE_BITS = process.platform === "win32" ? 0o755 : 0o7777;

function refusal(flag: string, cause: string): UserError {
  return new UserError(sanitizeLine(`--copy ${flag}: ${cause}`));
}

/** Either side may hold colons. DEST begins with a slash, and SRC must exist. */
function splitCopy(flag: string): { source: string; destination: string } {
  const splits = [...flag.matchAll(/(?<=.):(?=\/)/gs)].map(({ index }) => ({
    source: flag.slice(0, index),
    destination: flag.slice(index + 1),
  }));
  const [found, other] = splits.filter(({ source }) => existsSync(source));
  if (found && other) throw refusal(flag, `both ${found.source} and ${other.source} exist. Rename one.`);
  const split = found ?? splits.at(-1);
  if (!split) throw refusal(flag, "use SRC:DEST, where DEST begins with /, as in ca.crt:/etc/ssl/");
  return split;
}

function pathOnNode(source: string, destination: string): string {
  // As in rsync and Ansible, "conf/" stands for what the folder holds.
  const hasName = !source.endsWith("/") && !source.endsWith(sep) && !/^\.\.?$/.test(basename(source));
  const path = destination.endsWith("/") && hasName ? destination + basename(source) : destination;
  return path.replace(/(?<=.)\/+$/s, "");
}

/** Follows links, as scp does. */
function* entriesOf(source: string, path: string): Generator<CopiedPath> {
  const stats = statSync(source);
  const mode = stats.mode & MODE_BITS;
  if (stats.isFile()) {
    checkRoom(stats.size, 1);
    yield { path, mode, content: readFileSync(source) };
  } else if (stats.isDirectory()) {
    yield { path, mode };
    const prefix = path.endsWith(posix.sep) ? path : path + posix.sep;
    for (const name of readdirSync(source).sort()) yield* entriesOf(join(source, name), prefix + name);
  } else throw new Error(`${source} is neither a file nor a folder`);
}

/** Reads what the values of --copy name. It stops as soon as that is more than a Secret holds. */
export function readCopies(flags: string[]): Copy[] {
  let bytes = 0;
  let count = 0;
  return flags.map((flag) => {
    const { source, destination } = splitCopy(flag);
    const copy: Copy = { path: pathOnNode(source, destination), entries: [] };
    try {
      for (const entry of entriesOf(source, copy.path)) {
        bytes += entry.path.length + (entry.content?.length ?? 0);
        checkRoom(bytes, ++count);
        copy.entries.push(entry);
      }
    } catch (error) {
      if (error instanceof UserError) throw error;
      throw refusal(flag, `${messageOf(error)}. Name files and folders that you can read.`);
    }
    return copy;
  });
}
