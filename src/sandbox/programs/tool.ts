import { execFile } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { basename, delimiter, join } from "node:path";
import { UserError } from "../../kit/core/errors.js";

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

export function findOnPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return folders.map((folder) => join(folder, name)).find(isExecutable);
}

/**
 * Runs a tool and returns its output. Even on abort it waits for the tool to exit, so its files can be removed safely.
 */
export function runTool(
  tool: string,
  args: string[],
  { cwd, env, signal }: { cwd?: string; env?: NodeJS.ProcessEnv; signal?: AbortSignal },
): Promise<string> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const options = { cwd, env: { ...process.env, LC_ALL: "C", ...env }, maxBuffer: 64 * 1024 * 1024 };
    const child = execFile(tool, args, options, (error, stdout, stderr) => {
      signal?.removeEventListener("abort", kill);
      if (signal?.aborted) reject(signal.reason);
      else if (error)
        reject(new UserError(`${basename(tool)} failed (${lastLines(stderr || stdout || error.message)})`));
      else resolve(stdout);
    });
    const kill = () => child.kill("SIGKILL");
    signal?.addEventListener("abort", kill);
    child.stdin?.end();
  });
}

function lastLines(text: string): string {
  return text.trim().split("\n").slice(-3).join(" ").replace(/\s+/g, " ");
}
