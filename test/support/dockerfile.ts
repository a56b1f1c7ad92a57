import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readFile, realpath, rename, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { findOnPath } from "../../src/sandbox/programs/tool.js";
import { fillRoot } from "./images.js";

/** Long enough for `npm ci` with an empty cache on a busy machine. */
export const BUILD_TIMEOUT = 600_000;

const BUILT = "localhost/built";
const NETWORK_SETTINGS = ["registry", "proxy", "https-proxy", "noproxy", "strict-ssl"];

/** Why this machine cannot build a Dockerfile, as a clause, or undefined if it can. */
export function buildahUnavailable(): string | undefined {
  if (!findOnPath("buildah")) return "buildah is not on PATH";
  if (process.getuid?.() !== 0) return "the build with buildah needs root";
  return undefined;
}

/**
 * Builds the Dockerfile in the folder `context`, as it is, and lends the image to `use`. Nothing is pulled: an image of
 * this machine's Node.js and npm stands in for `node`.
 */
export async function withImageOf(context, use) {
  const folder = await mkdtemp(join(tmpdir(), "clusterjob-image-"));
  // These need no container runtime, and leave the machine's own images alone.
  const env = { ...process.env, BUILDAH_ISOLATION: "chroot", TMPDIR: folder };
  const storage = ["--storage-driver=vfs", `--root=${folder}/root`, `--runroot=${folder}/run`];
  const buildah = (...args) => run("buildah", [...storage, ...args], { env });
  try {
    const dockerfile = await readFile(join(context, "Dockerfile"), "utf8");
    await makeNodeImage(buildah, /^FROM (node:\S+)$/m.exec(dockerfile)[1]);
    const volumes = (await npmVolumes(folder)).map((volume) => `--volume=${volume}`);
    await buildah("build", "--pull-never", "--layers=false", ...volumes, `--tag=${BUILT}`, context);
    let container;
    await use({
      entrypoint: JSON.parse(await buildah("inspect", "--type=image", BUILT)).OCIv1.config.Entrypoint,
      /** Runs a command as the image's user, and resolves with its output. */
      async run(...command) {
        container ??= await buildah("from", "--pull-never", BUILT);
        return buildah("run", container, "--", ...command);
      },
      /** Writes an archive for `loadImage`, which appears whole or not at all. */
      async save(archive, name) {
        const draft = `${archive}.${basename(folder)}`;
        await buildah("push", BUILT, `docker-archive:${draft}:${name}`);
        await rename(draft, archive);
      },
    });
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Node.js and npm are where the official image has them. */
async function makeNodeImage(buildah, name) {
  const container = await buildah("from", "scratch");
  const root = await buildah("mount", container);
  const npm = join(await realpath(findOnPath("npm")), "../..");
  await fillRoot(root, {
    programs: { "/usr/local/bin/node": process.execPath, "/bin/sh": "/bin/sh", "/usr/bin/env": "/usr/bin/env" },
    files: { "/usr/local/lib/node_modules/npm": npm },
  });
  await symlink("../lib/node_modules/npm/bin/npm-cli.js", join(root, "usr/local/bin/npm"));
  await mkdir(join(root, "etc"));
  await writeFile(join(root, "etc/passwd"), "root:x:0:0::/root:/bin/sh\n");
  await buildah("commit", "--rm", container, name);
}

/** Lends this machine's npm cache and settings to the RUN instructions. Volumes are no part of the image. */
async function npmVolumes(folder) {
  const config = JSON.parse(await run("npm", ["config", "list", "--json"]));
  const { cache, userconfig } = config;
  const cafile = config.cafile ?? process.env.NODE_EXTRA_CA_CERTS;
  const network = Object.fromEntries(NETWORK_SETTINGS.map((key) => [key, config[key]]));
  const settings = { ...network, cache, cafile, "prefer-offline": true, audit: false, "update-notifier": false };
  const lines = Object.entries(settings).flatMap(([key, value]) => (value == null ? [] : `${key}=${value}\n`));
  await writeFile(join(folder, "npmrc"), lines.join(""));
  await mkdir(cache, { recursive: true });
  return [
    `${folder}/npmrc:/usr/local/etc/npmrc:ro`,
    `${cache}:${cache}`,
    ...(cafile ? [`${cafile}:${cafile}:ro`] : []),
    ...(existsSync(userconfig) ? [`${userconfig}:/root/.npmrc:ro`] : []),
  ];
}

/** Resolves with the output. A failure shows both streams, since a build reports on both. */
async function run(program, args, options = {}) {
  const { stdout } = await promisify(execFile)(program, args, options).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout.trim();
}
