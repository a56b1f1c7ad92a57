import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findKubernetesPrograms } from "../../src/sandbox/programs/kubernetes.js";
import { findNodePrograms } from "../../src/sandbox/programs/node-programs.js";
import { realNodesUnavailable } from "../../src/sandbox/sandbox.js";

/** Builds the program and fetches the sandbox's programs, once for all test files. */
export default async function setup({ provide }) {
  const real = realNodesUnavailable() === undefined;
  await findKubernetesPrograms({ kubelet: real, progress: console.error });
  if (real) await findNodePrograms({ progress: console.error });

  const folder = mkdtempSync(join(tmpdir(), "clusterjob-build-"));
  const remove = () => rmSync(folder, { recursive: true, force: true });
  try {
    execFileSync(process.execPath, ["scripts/build.js", folder], { stdio: "inherit" });
  } catch (error) {
    remove();
    throw error;
  }
  writeFileSync(join(folder, "package.json"), JSON.stringify({ type: "module" }));
  provide("program", join(folder, "clusterjob.js"));
  provide("scratchFolder", folder);
  return remove;
}
