import { type ChildProcess, spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import type { Cluster } from "./cluster.js";
import { statOf } from "./cpu.js";

const KEPT_LOG_LENGTH = 4000;

export function environmentFor(kubeconfig: string): NodeJS.ProcessEnv {
  return { ...process.env, KUBERNETES_SERVICE_HOST: undefined, KUBECONFIG: kubeconfig };
}

/** Peak memory and CPU time since the process began. */
export function usageOf({ pid = NaN }: ChildProcess) {
  const peakKiB = Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]);
  return { peakMiB: peakKiB / 1024, cpuSeconds: statOf(pid).cpuSeconds };
}

/** Starts a controller, and resolves once it has logged `ready`. If it exits before `stop`, the measurement fails. */
export async function startProcess(
  { signal, fail }: Cluster,
  [program, ...args]: [string, ...string[]],
  { kubeconfig, ready }: { kubeconfig: string; ready: string },
) {
  signal.throwIfAborted();
  const child = spawn(program, args, { env: environmentFor(kubeconfig), stdio: ["ignore", "inherit", "pipe"] });
  signal.addEventListener("abort", () => child.kill("SIGKILL"));
  let log = "";
  let stopping = false;
  const closed = new Promise((resolve) => child.on("error", fail).on("close", resolve));
  closed.then((code) => stopping || fail(new Error(`${program} exited with ${code}:\n${log}`)));
  await new Promise<void>((resolve) => {
    child.stderr.setEncoding("utf8").on("data", (text) => {
      log = log.slice(-KEPT_LOG_LENGTH) + text;
      if (log.includes(ready)) resolve();
    });
  });
  return {
    usage: () => usageOf(child),
    /** Uses SIGTERM, so that Node.js can write a profile if --node-flags asked for one. */
    stop() {
      stopping = true;
      child.kill("SIGTERM");
      return closed;
    },
  };
}
