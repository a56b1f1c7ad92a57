// Writing what an untrusted node has sent. Calls are synchronous, so that the disk sets the pace of a transfer and no two
// changes to a folder interleave.
import {
  closeSync,
  fchmodSync,
  futimesSync,
  lstatSync,
  mkdirSync,
  openSync,
  renameSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, posix } from "node:path";

/** In the output folder. No node's name begins with a dot. */
export const EARLIER = ".earlier";

/** Takes one path's bytes as they arrive. */
export interface Writer {
  write(chunk: Buffer): void;
  /** Throws if what has been written is not whole. */
  end(): void;
  /** Always call it. */
  close(): void;
}

export const PERMISSIONS = 0o777;

/** Fails if anything, even a link, is at `file`. */
export function fileWriter(file: string, mode: number, modified: Date): Writer {
  let descriptor: number | undefined = openSync(file, "wx", 0o600);
  const close = () => {
    if (descriptor !== undefined) closeSync(descriptor);
    descriptor = undefined;
  };
  return {
    write: (chunk) => writeFileSync(descriptor as number, chunk),
    end() {
      fchmodSync(descriptor as number, mode & PERMISSIONS);
      futimesSync(descriptor as number, modified, modified);
      close();
    },
    close,
  };
}

/** Does not follow a link. */
export const statOf = (file: string) => lstatSync(file, { throwIfNoEntry: false });

/** The shortest start of `path` that is not a real folder, or else all of it. No link leads to it. */
function firstNonFolder(root: string, path: string): string {
  const parts = path.split("/");
  const starts = parts.map((_, index) => parts.slice(0, index + 1).join("/"));
  return starts.find((start) => !statOf(join(root, start))?.isDirectory()) ?? path;
}

/** Whether `path` can be reached without following a link. */
export function hasRealParents(root: string, path: string): boolean {
  return firstNonFolder(root, path) === path;
}

/** Makes the folders that lead to `path`. Throws if a link or file is in the place of one. */
export function makeParents(root: string, path: string): void {
  if (hasRealParents(root, path)) return;
  const missing = firstNonFolder(root, path);
  if (statOf(join(root, missing))) throw new Error(`${posix.basename(missing)} is not a folder`);
  mkdirSync(dirname(join(root, path)), { recursive: true });
}

/** Moves `from` to `path`. It takes the place of whatever is there, or is in the way. */
function replace(root: string, path: string, from: string): void {
  rmSync(join(root, firstNonFolder(root, path)), { recursive: true, force: true });
  makeParents(root, path);
  renameSync(from, join(root, path));
}

/** The output folder. Each `path` here begins with a node's name. */
export class OutputFolder {
  readonly #setAside = new Set<string>();

  constructor(readonly root: string) {}

  /** Whether files of an earlier fetch have been set aside, and not replaced. */
  get hasEarlier(): boolean {
    return this.#setAside.size > 0;
  }

  /** Moves what an earlier fetch has left, so that it does not pass for new. It may be the only copy, so it is kept. */
  setAside(path: string): void {
    const found = firstNonFolder(this.root, path);
    if (!statOf(join(this.root, found))) return;
    replace(this.root, `${EARLIER}/${found}`, join(this.root, found));
    this.#setAside.add(found);
  }

  /** Puts a whole file or folder in place, and removes its earlier copy. */
  place(path: string, from: string): void {
    replace(this.root, path, from);
    this.#setAside.delete(path);
    const earlier = `${EARLIER}/${path}`;
    if (!hasRealParents(this.root, earlier)) return;
    rmSync(join(this.root, earlier), { recursive: true, force: true });
    try {
      for (let up = posix.dirname(earlier); up !== "."; up = posix.dirname(up)) rmdirSync(join(this.root, up));
    } catch {
      // This folder holds more.
    }
  }
}
