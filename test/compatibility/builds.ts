import { devNull } from "node:os";
import { beforeAll, vi } from "vitest";
import { programPath, start } from "../support/cli.js";
import { buildRelease } from "../support/released.js";

// The first build on a machine installs the release's npm dependencies.
const BUILD_TIMEOUT_MS = 600_000;

/** The released build and today's, to be used alike. They are ready once the suite's hooks run. */
export function useBuilds() {
  const released = {};
  const today = {};
  beforeAll(async () => {
    Object.assign(released, buildAt(await buildRelease()));
    Object.assign(today, buildAt({ folder: process.cwd(), program: programPath() }));
  }, BUILD_TIMEOUT_MS);
  return { released, today };
}

function buildAt({ folder, program }) {
  const launch = (args, kubeconfig) => start(process.execPath, [program, ...args], "", { KUBECONFIG: kubeconfig });
  return {
    folder,
    program,
    /** Runs a command to its end and gives its standard output. It rejects if the exit code is not `code`. */
    async cli(args, { kubeconfig = devNull, code = 0 } = {}) {
      const result = await launch(args, kubeconfig).ended;
      if (result.code === code) return result.stdout;
      throw new Error(`${program} ${args.join(" ")} exited with ${result.code}, not ${code}:\n${result.stderr}`);
    },
    /** Resolves once the controller is at work. `stop` ends it as a kubelet would. */
    async startController(kubeconfig, flags = []) {
      const { child, output, ended } = launch(["controller", ...flags], kubeconfig);
      const stop = () => child.kill("SIGTERM") && ended;
      try {
        await until(() => output.stderr.includes("controller started") || child.exitCode !== null);
        if (child.exitCode !== null) throw new Error(`It exited with ${child.exitCode}.`);
      } catch (cause) {
        child.kill("SIGKILL");
        throw new Error(`The controller did not start:\n${output.stderr}`, { cause });
      }
      return { output, stop };
    },
  };
}

/** Unlike `expect.poll`, it works in hooks too. */
export const until = (reached) => vi.waitUntil(reached, { timeout: 90_000, interval: 100 });
