import type { Readable } from "node:stream";
import { ApiError, ConnectionError, messageOf, type StatusDetails } from "../core/errors.js";
import type { Transport } from "./transport.js";

// Version 5 adds only a way to close standard input, which we do not use.
const PROTOCOLS = ["v5.channel.k8s.io", "v4.channel.k8s.io"];
// The first byte of each message says which stream the rest belongs to.
const STDIN = 0;
const STDOUT = 1;
const STDERR = 2;
const STATUS = 3;

const STALL_MS = 60_000;
const STDERR_BYTES = 4096;

export interface ExecOptions {
  command: string[];
  /** May be left out if the pod has only one. */
  container?: string;
  /** For short answers to the command. Its end is not passed on. */
  stdin?: Readable;
  /** Gets standard output. Nothing more is read until it has finished, and what it throws ends the call. */
  onOutput?(chunk: Buffer): void | Promise<void>;
  /** The call fails with a ConnectionError if the command is silent for this long. By default, a minute. */
  stallMs?: number;
  signal?: AbortSignal;
}

export interface ExecResult {
  exitCode: number;
  /** The last 4 KiB. */
  stderr: string;
}

export async function exec(transport: Transport, path: string, options: ExecOptions): Promise<ExecResult> {
  const { command, container, stdin, onOutput, stallMs = STALL_MS, signal } = options;
  const query = { command, container, stdin: stdin && true, stdout: true, stderr: true };
  const socket = await transport.upgrade({ path, query, signal }, PROTOCOLS);
  const messages: AsyncIterator<Buffer> = socket[Symbol.asyncIterator]();

  async function receive(): Promise<Buffer> {
    const stall = setTimeout(() => socket.destroy(new Error(`nothing came for ${stallMs / 1000} seconds`)), stallMs);
    try {
      const { done, value } = await messages.next();
      if (done) throw new Error("it was closed before the command had ended");
      return value;
    } catch (cause) {
      signal?.throwIfAborted();
      throw new ConnectionError(`The connection to the pod was lost: ${messageOf(cause)}`, { cause });
    } finally {
      clearTimeout(stall);
    }
  }

  const send = (chunk: Buffer | string) => socket.write(Buffer.concat([Buffer.of(STDIN), Buffer.from(chunk)]));
  stdin?.on("data", send);
  let stderr = Buffer.alloc(0);
  try {
    for (;;) {
      const message = await receive();
      const data = message.subarray(1);
      if (data.length === 0) continue;
      if (message[0] === STDOUT) await onOutput?.(data);
      if (message[0] === STDERR) stderr = Buffer.concat([stderr, data]).subarray(-STDERR_BYTES);
      if (message[0] === STATUS) return { exitCode: exitCodeIn(data.toString()), stderr: stderr.toString() };
    }
  } finally {
    stdin?.off("data", send);
    socket.destroy();
  }
}

/** Throws if the command could not be run at all. */
function exitCodeIn(text: string): number {
  const { status, message, details }: { status?: string; message?: string; details?: StatusDetails } = JSON.parse(text);
  if (status === "Success") return 0;
  const code = Number(details?.causes?.find(({ reason }) => reason === "ExitCode")?.message);
  if (code) return code;
  throw new ApiError({ code: 500, message: message ?? text });
}
