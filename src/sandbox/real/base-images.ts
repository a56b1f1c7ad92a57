import { execFile } from "node:child_process";
import { chmod, copyFile, mkdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { writeImageArchive } from "./image-archive.js";

export const PAUSE_IMAGE = "sandbox.local/pause:1";
const BUSYBOX_IMAGE = "docker.io/library/busybox:1.36";
const PAUSE = ["sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"];

/** Writes an archive like that of `docker save` with busybox and the pause image, both made of a static busybox. */
export async function buildBaseImages(busybox: string, archive: string): Promise<void> {
  const images = { [BUSYBOX_IMAGE]: { Cmd: ["sh"] }, [PAUSE_IMAGE]: { Cmd: PAUSE } };
  await writeImageArchive(archive, images, (root) => writeFileSystem(busybox, root));
}

async function writeFileSystem(busybox: string, root: string): Promise<void> {
  for (const name of [".", "bin", "etc", "root", "tmp"]) {
    await mkdir(join(root, name), { recursive: true });
    await chmod(join(root, name), name === "tmp" ? 0o1777 : 0o755);
  }
  await copyFile(busybox, join(root, "bin/busybox"));
  await chmod(join(root, "bin/busybox"), 0o755);
  const { stdout } = await promisify(execFile)(busybox, ["--list"]);
  const applets = stdout.split("\n").filter((name) => name && name !== "busybox");
  await Promise.all(applets.map((name) => symlink("busybox", join(root, "bin", name))));
  await writeFile(join(root, "etc/passwd"), "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n");
  await writeFile(join(root, "etc/group"), "root:x:0:\nnobody:x:65534:\n");
}
