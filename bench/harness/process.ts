import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import type { Cluster } from "./cluster.js";

const TICKS_PER_SECOND = 100;
const KEPT_LOG_LENGTH = 4000;

export function environmentFor(kubeconfig: string): NodeJS.ProcessEnv {
  return { ...process.env, KUBERNETES_SERVICE_HOST: undefined, KUBECONFIG: kubeconfig };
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
  const proc = (file: string) => readFileSync(`/proc/${child.pid}/${file}`, "utf8");
  return {
    /** Peak memory and CPU time since the process began. */
    usage() {
      const [user, system] = proc("stat").replace(/.*\) /, "").split(" ").slice(11, 13);
      return {
        peakMiB: Number(/VmHWM:\s+(\d+)/.exec(proc("status"))?.[1]) / 1024,
        cpuSeconds: (Number(user) + Number(system)) / TICKS_PER_SECOND,
      };
    },
    /** Uses SIGTERM, so that Node.js can write a profile if --node-flags asked for one. */
    stop() {
      stopping = true;
      child.kill("SIGTERM");
      return closed;
    },
  };
}
