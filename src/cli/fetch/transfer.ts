import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import { ConnectionError } from "../../kit/core/errors.js";
import type { ExecOptions, ExecResult } from "../../kit/index.js";
import { localPathOf } from "../task/fetch-step.js";
import { fileWriter, type Writer } from "./node-folder.js";
import { unpacker } from "./unpack.js";

// Prints a line that says what the path is, its content, and a marker.
// - A file goes without tar, which would send nothing for one in /proc. Of a growing file we take what is there now.
// - Exit code 1 of GNU tar means only that a file changed as it was read.
// - It stays until we have seen the marker, because Kubernetes can drop the last output of a command that has ended.
const SEND = `send() {
  if [ -d "$1" ]; then
    cd "$1" && echo folder || return
    tar -cf - . || case $?$(tar --version 2>&1) in 1*GNU*) ;; *) return 1 ;; esac
  elif [ -f "$1" ]; then
    facts=$(stat -L -c '%a %Y %s' "$1") && echo "file $facts" || return
    if [ "\${facts##* }" = 0 ]; then cat "$1"; else head -c "\${facts##* }" "$1"; fi
  elif [ -e "$1" ]; then echo "not a file or folder" >&2; return 1
  else why=$(stat -L "$1" 2>&1); echo "\${why##*: }" >&2; return 1
  fi
}
send "$1"; code=$?
printf %s "$2"; read -r seen; exit $code`;

const LONGEST_HEADING = 100;

interface Transfer {
  /** Runs a command where the task's own has run. */
  exec(options: ExecOptions): Promise<ExecResult>;
  path: string;
  /** The file or folder to make. After an error, it may be partly there. */
  to: string;
  warn(text: string): void;
}

/** Copies one path from a node. */
export async function transfer({ exec, path, to, warn }: Transfer): Promise<void> {
  const marker = Buffer.from(randomUUID());
  const stdin = new PassThrough();
  let writer: Writer | undefined;
  /** What may yet turn out to be the heading or the marker. */
  let pending = Buffer.alloc(0);

  function writerFor(heading: string): Writer {
    if (heading === "folder") return unpacker(to, localPathOf(path), warn);
    const [, mode, seconds] = /^file ([0-7]+) (-?\d+) \d+$/.exec(heading) ?? [];
    if (!mode) throw new Error("the node sent neither a file nor a folder");
    return fileWriter(to, Number.parseInt(mode, 8), new Date(Number(seconds) * 1000));
  }

  function onOutput(chunk: Buffer): void {
    pending = Buffer.concat([pending, chunk]);
    if (!writer && (pending.includes("\n") || pending.length > LONGEST_HEADING)) {
      const end = pending.indexOf("\n");
      writer = writerFor(pending.toString("latin1", 0, end));
      pending = pending.subarray(end + 1);
    }
    if (writer) {
      writer.write(pending.subarray(0, -marker.length));
      pending = pending.subarray(-marker.length);
    }
    if (pending.equals(marker)) stdin.write("\n");
  }

  try {
    const operand = path.startsWith("/") ? path : `./${path}`;
    const command = ["sh", "-c", SEND, "sh", operand, marker.toString()];
    const { exitCode, stderr } = await exec({ command, stdin, onOutput });
    if (exitCode !== 0) throw new Error(stderr.trim() || `reading it ended with exit code ${exitCode}`);
    if (!writer || !pending.equals(marker)) throw new ConnectionError("the transfer was cut short");
    writer.end();
    if (stderr.trim()) warn(stderr.trim());
  } finally {
    writer?.close();
  }
}
