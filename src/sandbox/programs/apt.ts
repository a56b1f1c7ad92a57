import { existsSync, readFileSync } from "node:fs";
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { UserError } from "../../kit/core/errors.js";
import { findOnPath, runTool } from "./tool.js";

export interface Distribution {
  id: "debian" | "ubuntu";
  codename: string;
  name: string;
}

/** The Debian or Ubuntu release that this machine runs, or that its system derives from. */
export function hostDistribution(): Distribution {
  const release = existsSync("/etc/os-release") ? readFileSync("/etc/os-release", "utf8") : "";
  const field = (name: string) => new RegExp(`^${name}="?([^"\n]*)`, "m").exec(release)?.[1];
  const name = field("PRETTY_NAME") ?? process.platform;
  const ubuntu = field("UBUNTU_CODENAME");
  if (ubuntu) return { id: "ubuntu", codename: ubuntu, name };
  const codename = field("VERSION_CODENAME");
  if (field("ID") === "debian" && codename) return { id: "debian", codename, name };
  throw new UserError(`they come from Debian's or Ubuntu's packages, and this machine runs ${name}`);
}

/** Unpacks packages, and the libraries they need that the host lacks, into `root`. The host's apt state is only read. */
export async function unpackPackages(
  packages: string[],
  {
    distribution,
    root,
    scratch,
    signal,
  }: { distribution: Distribution; root: string; scratch: string; signal?: AbortSignal },
): Promise<void> {
  if (!findOnPath("apt-get")) throw new UserError("apt-get is not on PATH");
  const format = "$(REPO_URI) $(RELEASE) $(COMPONENT) $(SOURCESENTRY)";
  const targets = await runTool("apt-get", ["indextargets", "--no-release-info", "--format", format], { signal });
  const config = await writePrivateConfig(scratch, ownSources(targets, distribution));
  const apt = (...args: string[]) => runTool("apt-get", ["-c", config, "-q", ...args], { cwd: scratch, signal });

  await apt("update");
  const plan = await apt("install", "--simulate", "--no-install-recommends", ...packages);
  // An upgrade has the installed version in square brackets after the name, so this matches only new libraries.
  const libraries = plan.match(/(?<=^Inst )lib\S+(?= \()/gm) ?? [];
  await apt("download", ...packages, ...libraries);
  for (const file of await readdir(scratch)) {
    if (file.endsWith(".deb")) await runTool("dpkg", ["-x", join(scratch, file), root], { signal });
  }
}

/**
 * Picks the distribution's own archives out of apt's index targets, as lines of a sources.list. That keeps the
 * user's mirror and leaves out third parties; only the distribution's keys are trusted in any case.
 */
export function ownSources(targets: string, { id, codename }: Distribution): string[] {
  const files = ["sources.list", `${id}.sources`, `${id}.list`, "official-package-repositories.list", "system.sources"];
  const suites = ["", "-updates", "-security"].flatMap((suffix) => [codename + suffix, `stable${suffix}`]);
  const sources = new Set<string>();
  for (const target of targets.split("\n")) {
    const [uri = "", suite = "", component = "", entry = ""] = target.split(" ");
    const isOwn =
      files.includes(basename(entry).replace(/:\d+$/, "")) && (uri.includes(id) || uri.startsWith("mirror"));
    if (isOwn && suites.includes(suite) && ["main", "universe"].includes(component)) {
      sources.add(`deb [signed-by=/usr/share/keyrings/${id}-archive-keyring.gpg] ${uri} ${suite} ${component}`);
    }
  }
  if (sources.size === 0) throw new UserError(`/etc/apt/sources.list and ${id}.sources name no archive of ${codename}`);
  return [...sources];
}

async function writePrivateConfig(folder: string, sources: string[]): Promise<string> {
  for (const path of ["lists/partial", "cache/archives/partial", "parts"]) {
    await mkdir(join(folder, path), { recursive: true });
  }
  const settings = [
    `Dir::Etc::SourceList "${folder}/sources.list";`,
    `Dir::Etc::SourceParts "${folder}/parts";`,
    `Dir::State::Lists "${folder}/lists";`,
    `Dir::Cache "${folder}/cache";`,
    `Dir::Log "${folder}";`,
    'Acquire::Languages "none";',
    'APT::Update::Error-Mode "any";',
    // The host's hooks write to system folders.
    "#clear APT::Update::Pre-Invoke;",
    "#clear APT::Update::Post-Invoke;",
    "#clear APT::Update::Post-Invoke-Success;",
    "#clear AptCli::Hooks;",
  ];
  const config = join(folder, "apt.conf");
  await writeFile(join(folder, "sources.list"), `${sources.join("\n")}\n`);
  await writeFile(config, `${settings.join("\n")}\n`);
  return config;
}
