import { createHash } from "node:crypto";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { create as createTar } from "tar";

/** The part of an OCI image's configuration that says how to run it. */
export interface ImageConfig {
  User?: string;
  Entrypoint?: string[];
  Cmd?: string[];
}

const PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/** Writes an archive like that of `docker save`. The images, by name, share the files that `fill` puts in `root`. */
export async function writeImageArchive(
  archive: string,
  images: Record<string, ImageConfig>,
  fill: (root: string) => Promise<void>,
): Promise<void> {
  const folder = `${archive}.parts`;
  const root = join(folder, "root");
  await mkdir(root, { recursive: true });
  await fill(root);
  const layer = join(folder, "layer.tar");
  await createTar({ cwd: root, file: layer }, ["."]);
  const digest = createHash("sha256")
    .update(await readFile(layer))
    .digest("hex");

  const documents: Record<string, unknown> = {};
  documents["manifest.json"] = Object.entries(images).map(([name, config], index) => {
    const file = `config-${index}.json`;
    documents[file] = {
      architecture: process.arch === "x64" ? "amd64" : process.arch,
      os: "linux",
      config: { Env: [PATH], ...config },
      rootfs: { type: "layers", diff_ids: [`sha256:${digest}`] },
    };
    return { Config: file, RepoTags: [name], Layers: ["layer.tar"] };
  });
  for (const [name, document] of Object.entries(documents))
    await writeFile(join(folder, name), JSON.stringify(document));
  await createTar({ cwd: folder, file: archive }, ["layer.tar", ...Object.keys(documents)]);
  await rm(folder, { recursive: true });
}
