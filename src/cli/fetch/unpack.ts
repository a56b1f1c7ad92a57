import { chmodSync, linkSync, mkdirSync, symlinkSync } from "node:fs";
import { join, posix, sep } from "node:path";
import { Parser, type ReadEntry } from "tar";
import { fileWriter, hasRealParents, makeParents, PERMISSIONS, statOf, type Writer } from "./node-folder.js";

// Without these rights we could not fill a folder, or replace it next time.
const OWNER_RIGHTS = 0o700;
const GZIP_FIRST_BYTE = 0x1f;

/** An entry's name as a plain relative path, or "." for the folder itself. */
function checkedName(name: string): string {
  const parts = name.split("/").filter((part) => part && part !== ".");
  if (name.startsWith("/") || parts.some((part) => part === ".." || part.includes(sep))) {
    throw new Error(`the archive names ${name}, which is outside the folder`);
  }
  return parts.join("/") || ".";
}

/**
 * Unpacks a tar archive into `folder`, which it makes, and which will end up at `localPath` in a node's folder.
 * The library only parses: its own unpacking goes on after an error, and knows nothing of where links will end up.
 */
export function unpacker(folder: string, localPath: string, warn: (text: string) => void): Writer {
  let file: Writer | undefined;
  let state: "new" | "begun" | "whole" = "new";
  const leaveOut = ({ path }: ReadEntry) => warn(`${path} is left out: it is not a file, folder or link`);

  function unpack(entry: ReadEntry): void {
    const { type, mode = 0o600, mtime = new Date(), linkpath = "" } = entry;
    const name = checkedName(entry.path);
    const target = join(folder, name);
    makeParents(folder, name);
    if (type === "File" || type === "OldFile" || type === "ContiguousFile") {
      file = fileWriter(target, mode, mtime);
      entry.on("end", file.end).on("data", file.write);
    } else if (type === "Directory") {
      if (!statOf(target)?.isDirectory()) mkdirSync(target);
      chmodSync(target, (mode & PERMISSIONS) | OWNER_RIGHTS);
    } else if (type === "SymbolicLink") {
      // The node's folder stands for its root, so /etc/hosts becomes ../etc/hosts. The new target first climbs real
      // folders, never past that root, and then only descends. So not even a chain of links leads outside.
      const from = posix.dirname(posix.join("/", localPath, name));
      const to = posix.resolve(from, linkpath.replaceAll(sep, "/"));
      symlinkSync(posix.relative(from, to) || ".", target);
    } else if (type === "Link") {
      const original = checkedName(linkpath);
      if (hasRealParents(folder, original) && statOf(join(folder, original))?.isFile())
        linkSync(join(folder, original), target);
      else warn(`${entry.path} is left out: it is a hard link to something other than a fetched file`);
    } else leaveOut(entry);
    entry.resume();
  }

  mkdirSync(folder);
  const parser = new Parser({ strict: true, zstd: false, onReadEntry: unpack });
  parser.on("ignoredEntry", leaveOut).on("eof", () => {
    state = "whole";
  });
  return {
    write(chunk) {
      // The parser would keep all that follows the end in memory, and would inflate a compressed archive there.
      if (state === "whole" || chunk.length === 0) return;
      if (state === "new" && chunk[0] === GZIP_FIRST_BYTE) throw new Error("the archive is compressed");
      state = "begun";
      parser.write(chunk);
    },
    end() {
      if (state !== "whole") throw new Error("the archive is cut short");
    },
    close: () => file?.close(),
  };
}
