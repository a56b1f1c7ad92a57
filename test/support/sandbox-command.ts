import { dirname } from "node:path";
import { vi } from "vitest";
import { startClusterjob } from "./cli.js";

/** Runs the built `clusterjob sandbox` until `stop`, which is Ctrl-C. `ready` gives its paths. */
export function startSandboxCommand(args) {
  const { child, output, ended } = startClusterjob(args);
  async function ready() {
    const printed = () => /^export KUBECONFIG=(.*?)\n.*kubectl is at (.*?)\n/s.exec(output.stdout + output.stderr);
    await vi.waitUntil(() => printed() || child.exitCode !== null, { timeout: 150_000, interval: 100 });
    const [, kubeconfig, kubectl] = printed() ?? [];
    if (!kubeconfig) throw new Error(output.stderr);
    return { kubeconfig, kubectl, directory: dirname(kubeconfig) };
  }
  function stop() {
    child.kill("SIGINT");
    return ended;
  }
  return { ready, stop };
}
