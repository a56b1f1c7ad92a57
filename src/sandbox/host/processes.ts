import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import { mkdir, mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../../kit/core/errors.js";

// Runs a command and kills its process group when standard input closes. That is a pipe from this process, so it closes
// even if we are killed.
const TIED_TO_PARENT = 'exec 9<&0 </dev/null; (read -r _ <&9; kill -KILL 0) & exec "$@" 9<&-';
// Waits for standard input to close, runs the script that it read, and removes the folder. The removal is retried,
// because processes that are still exiting may write new files.
const CLEAN_UP = '(eval "$(cat)"); for _ in 1 2 3 4 5; do rm -rf "$1" && break; sleep 1; done';
export const DIRECTORY_PREFIX = "clusterjob-sandbox-";
const WAIT_SECONDS = 120;
const LOG_TAIL_LINES = 15;

/** The sandbox could not start. The message ends with the log of the component at fault, if one is known. */
export class StartError extends UserError {}

export interface Component {
  child: ChildProcess;
  stop(): Promise<void>;
}

export interface ComponentOptions {
  env?: Record<string, string>;
  /** Opens Node's message channel to the process. */
  ipc?: boolean;
  /** Replaces the default way to end it, which is to kill its process group. */
  kill?: (killGroup: () => void) => void;
}

/**
 * A private folder and the processes that run in it. None outlives this process, even if it is killed.
 * Each has a session of its own, so a terminal's Ctrl-C does not reach it before an orderly stop.
 */
export class Processes {
  private readonly components = new Set<Component>();
  private readonly cleaner: ChildProcess;
  private readonly cleanedUp: Promise<unknown>;
  private readonly failures = new Map<string, Error>();
  private stopped = false;

  private constructor(readonly directory: string) {
    this.cleaner = spawn("/bin/sh", ["-c", CLEAN_UP, "cleaner", directory], {
      cwd: directory,
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    this.cleanedUp = once(this.cleaner, "exit");
  }

  static async create(): Promise<Processes> {
    const directory = await mkdtemp(resolve(tmpdir(), DIRECTORY_PREFIX));
    await mkdir(join(directory, "logs"));
    return new Processes(directory);
  }

  /** Starts a process that should run until it is stopped. It inherits no proxy or credential variables. */
  start(name: string, command: string[], { env, ipc, kill }: ComponentOptions = {}): Component {
    if (this.stopped) throw new Error("The sandbox has been stopped.");
    this.failures.delete(name);
    const log = openSync(this.logOf(name), "a");
    // Go programs read the last three, to limit their use of cores and memory.
    const { PATH, GOMAXPROCS, GOGC, GOMEMLIMIT } = process.env;
    const child = spawn("/bin/sh", ["-c", TIED_TO_PARENT, name, ...command], {
      cwd: this.directory,
      env: { PATH, GOMAXPROCS, GOGC, GOMEMLIMIT, ...env },
      detached: true,
      stdio: ipc ? ["pipe", log, log, "ipc"] : ["pipe", log, log],
    });
    closeSync(log);

    let expected = false;
    const ended = new Promise<string>((end) => {
      child.on("error", (error) => end(error.message));
      child.once("exit", (code, signal) => end(signal ?? `exit code ${code}`));
    }).then((cause) => {
      this.components.delete(component);
      if (!expected) this.failures.set(name, new StartError(`${name} stopped (${cause}). ${this.logTail(name)}`));
    });
    const killGroup = () => void child.stdin?.destroy();
    const stop = () => {
      if (!expected && this.components.has(component)) kill ? kill(killGroup) : killGroup();
      expected = true;
      // Whoever stops a component has dealt with its death, which must not fail later waits.
      this.failures.delete(name);
      return ended;
    };
    const component = { child, stop };
    this.components.add(component);
    return component;
  }

  /** Polls until the component `name` is `ready`; a throw means "not yet". Fails as soon as any component dies. */
  async waitFor(name: string, ready: () => Promise<boolean>, signal?: AbortSignal): Promise<void> {
    const deadline = Date.now() + WAIT_SECONDS * 1000;
    for (;;) {
      signal?.throwIfAborted();
      if (this.stopped) throw new Error("The sandbox has been stopped.");
      const [failure] = this.failures.values();
      if (failure) throw failure;
      if (await ready().catch(() => false)) return;
      if (Date.now() > deadline) {
        throw new StartError(`${name} was not ready after ${WAIT_SECONDS} s. ${this.logTail(name)}`);
      }
      await sleep(100);
    }
  }

  /** Registers a shell script to run in the folder just before it is removed, even if this process is killed. */
  beforeRemoval(script: string): void {
    this.cleaner.stdin?.write(`${script}\n`);
  }

  /** Ends every process, then removes the folder. Mounts exist only in the nodes' namespaces, never in ours. */
  async stop(): Promise<void> {
    this.stopped = true;
    await Promise.all([...this.components].map((component) => component.stop()));
    this.cleaner.stdin?.end();
    await this.cleanedUp;
  }

  private logOf(name: string): string {
    return join(this.directory, "logs", `${name}.log`);
  }

  private logTail(name: string): string {
    try {
      const lines = readFileSync(this.logOf(name), "utf8").trimEnd().split("\n").slice(-LOG_TAIL_LINES);
      return `Its log ends:\n${lines.map((line) => `  ${line.slice(0, 400)}`).join("\n")}`;
    } catch {
      return "Its log is gone.";
    }
  }
}
