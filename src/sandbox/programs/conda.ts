import { realpath, rename } from "node:fs/promises";
import { basename, join } from "node:path";
import { UserError } from "../../kit/core/errors.js";
import type { Staging } from "./cache.js";
import type { FetchRequest, Program } from "./fetch-request.js";
import { findOnPath, isExecutable, runTool } from "./tool.js";

export function findCondaTool(): string | undefined {
  return ["micromamba", "mamba", "conda"].map(findOnPath).find(Boolean);
}

export function installWithConda(tool: string, request: FetchRequest): Promise<void> {
  const { programs, version, progress } = request;
  progress?.(`Fetching Kubernetes ${version} from conda-forge with ${basename(tool)} (first run only)`);
  return takeFromConda(tool, [...new Set(programs.map((program) => packageOf(program, version)))], request);
}

/** Calls `use` with the folder of a temporary conda-forge environment, then removes the environment. */
export async function withCondaEnvironment(
  tool: string,
  packages: string[],
  { scratch, signal }: { scratch: string; signal?: AbortSignal },
  use: (prefix: string) => Promise<void>,
): Promise<void> {
  const prefix = join(scratch, "environment");
  const env = { MAMBA_ROOT_PREFIX: join(scratch, "root"), CONDA_PKGS_DIRS: join(scratch, "packages") };
  const channel = ["--override-channels", "--channel", "conda-forge"];
  try {
    await runTool(tool, ["create", "--yes", "--prefix", prefix, ...channel, ...packages], { env, signal });
    await use(prefix);
  } finally {
    // Takes the environment off the user's list of environments. It fails if none was made.
    await runTool(tool, ["env", "remove", "--yes", "--prefix", prefix], { env }).catch(() => undefined);
  }
}

/** Moves programs out of a temporary conda environment. They must not need any of its libraries. */
export function takeFromConda(
  tool: string,
  packages: string[],
  wanted: Staging & { programs: string[]; signal?: AbortSignal },
): Promise<void> {
  return withCondaEnvironment(tool, packages, wanted, async (prefix) => {
    for (const program of wanted.programs) {
      const path = join(prefix, "bin", program);
      if (!isExecutable(path)) throw new UserError(`conda-forge has no ${program} for this platform`);
      await rename(await realpath(path), join(wanted.output, program));
    }
  });
}

function packageOf(program: Program, version: string): string {
  if (program === "etcd") return "etcd";
  if (program === "kubectl") return `kubernetes-client=${version}`;
  return program === "kubelet" ? `kubernetes-node=${version}` : `kubernetes-server=${version}`;
}
