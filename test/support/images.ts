import { execFile } from "node:child_process";
import { chmod, cp, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { writeImageArchive } from "../../src/sandbox/real/image-archive.js";
import { bundleOptions } from "../../src/scaffold/bundle-options.js";

const run = promisify(execFile);

/** Writes an archive for `loadImage`, of an image that holds what `fillRoot` makes of `contents`. */
export async function buildImage(archive, { name, user, entrypoint, ...contents }) {
  await writeImageArchive(archive, { [name]: { User: user, Entrypoint: entrypoint } }, (root) =>
    fillRoot(root, contents),
  );
}

/**
 * `programs` and `files` map a path in the image to one on this machine; a file may be a folder. Programs, and modules
 * that they load, bring their shared libraries, which are looked for in the folders of `libraryPath` first. Everyone
 * may read everything, and write to /tmp.
 */
export async function fillRoot(root, { programs = {}, files = {}, libraryPath = [] }) {
  const libraries = await Promise.all(Object.values(programs).map((program) => librariesOf(program, libraryPath)));
  for (const [path, source] of Object.entries(Object.assign({}, ...libraries, programs, files))) {
    await cp(source, join(root, path), { recursive: true, dereference: true });
  }
  await mkdir(join(root, "tmp"), { recursive: true });
  await run("chmod", ["-R", "a+rX", root]);
  await chmod(join(root, "tmp"), 0o1777);
}

/** One of examples/operators/, bundled as `npm run example` does it, with this machine's Node.js. */
export async function buildExampleImage(archive, name, example) {
  const outfile = `${archive}.mjs`;
  await build({ ...bundleOptions("operator"), entryPoints: [`examples/operators/${example}/main.ts`], outfile });
  const [programs, files] = [{ "/bin/node": process.execPath }, { "/operator.mjs": outfile }];
  await buildImage(archive, { name, programs, files, entrypoint: ["/bin/node", "/operator.mjs"] });
}

/** The loader keeps its path. Libraries go to /usr/lib, where it looks without being told. */
async function librariesOf(program, libraryPath) {
  const env = { PATH: process.env.PATH, LD_LIBRARY_PATH: libraryPath.join(":") };
  const { stdout } = await run("ldd", [program], { env }).catch((error) => {
    if (error.stderr?.includes("not a dynamic executable")) return { stdout: "" };
    throw error;
  });
  const missing = stdout.match(/\S+(?= => not found)/g);
  if (missing) throw new Error(`${program} needs ${missing.join(", ")}. Add their folders to libraryPath.`);
  const found = [...stdout.matchAll(/^\s*(?:(\S+) => )?(\/.*) \(0x/gm)];
  return Object.fromEntries(found.map(([, name, path]) => [name ? join("/usr/lib", name) : path, path]));
}
