import { createHash } from "node:crypto";
import { cp, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { create } from "tar";
import ownPackage from "../../package.json" with { type: "json" };
import { UserError } from "../kit/core/errors.js";

// Once built, this file is in dist/chunks/.
const ROOT = new URL("../../", import.meta.url);

/** The running copy of this package, as an archive that npm can install without building, and its path in a project. */
export async function packOwnPackage(): Promise<{ path: string; archive: Uint8Array }> {
  const { scripts: _scripts, devDependencies: _devDependencies, ...installable } = ownPackage;
  const staging = await mkdtemp(join(tmpdir(), "clusterjob-pack-"));
  try {
    // Copying the types first checks that this is a full build, since test builds leave them out.
    for (const path of [ownPackage.exports["./kit"].types, "LICENSE", "dist"]) {
      await cp(new URL(path, ROOT), join(staging, "package", path), { recursive: true }).catch((error) => {
        if (error.code !== "ENOENT") throw error;
        throw new UserError(`This copy of clusterjob lacks ${path}. Use one that npm has installed.`);
      });
    }
    await writeFile(join(staging, "package", "package.json"), JSON.stringify(installable, null, 2));
    const file = join(staging, "package.tgz");
    await create({ file, cwd: staging, gzip: true, portable: true, noMtime: true }, ["package"]);
    const archive = await readFile(file);
    // Two builds may have one version, and npm notices a new archive only if it has a new name.
    const digest = createHash("sha256").update(archive).digest("hex").slice(0, 8);
    return { path: `vendor/clusterjob-${ownPackage.version}-${digest}.tgz`, archive };
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}
