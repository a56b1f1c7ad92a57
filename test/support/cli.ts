import { spawn } from "node:child_process";
import { devNull } from "node:os";
import { inject } from "vitest";

export function programPath(): string {
  return inject("program");
}

/** Starts the built program. `output` grows as it prints, and `ended` gives `{ code, stdout, stderr }`. */
export function startClusterjob(args, { kubeconfig = devNull, input = "", env = {} } = {}) {
  return start(process.execPath, [programPath(), ...args], input, { KUBECONFIG: kubeconfig, ...env });
}

/** Runs the built program to its end. It never sees the user's own kubeconfig. */
export function clusterjob(args, options = {}) {
  return startClusterjob(args, options).ended;
}

export function kubectl(sandbox, args, { input = "" } = {}) {
  const env = { KUBECONFIG: sandbox.kubeconfig, KUBECACHEDIR: `${sandbox.directory}/kubectl-cache` };
  return start(sandbox.kubectl, args, input, env).ended;
}

export function start(program, args, input, env) {
  // Without the service host, a test that runs in a pod cannot fall back on that pod's cluster.
  // Extra authorities are of no use to a sandbox's clients, and Node.js would parse them all at every start.
  const inherited = { ...process.env, KUBERNETES_SERVICE_HOST: undefined, NODE_EXTRA_CA_CERTS: undefined };
  const child = spawn(program, args, { env: { ...inherited, ...env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  // A program may exit without reading its input.
  child.stdin.on("error", () => {}).end(input);
  const ended = new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve, reject) => {
    child.on("error", reject).on("close", (code) => resolve({ code, ...output }));
  });
  return { child, output, ended };
}
