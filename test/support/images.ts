import { execFile } from "node:child_process";
import { chmod, cp, mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { writeImageArchive } from "../../src/sandbox/real/image-archive.js";
import { bundleOptions } from "../../src/scaffold/bundle-options.js";

const run = promisify(execFile);

/**
 * Writes an archive for `loadImage`. `programs` and `files` map a path in the image to one on this machine; a file
 * may be a folder. Programs, and modules that they load, bring their shared libraries, which are looked for in the
 * folders of `libraryPath` first. Everyone may read everything, and write to /tmp.
 */
export async function buildImage(archive, { name, programs = {}, files = {}, libraryPath = [], user, entrypoint }) {
  const libraries = await Promise.all(Object.values(programs).map((program) => librariesOf(program, libraryPath)));
  await writeImageArchive(archive, { [name]: { User: user, Entrypoint: entrypoint } }, async (root) => {
    for (const [path, source] of Object.entries(Object.assign({}, ...libraries, programs, files))) {
      await cp(source, join(root, path), { recursive: true, dereference: true });
    }
    await mkdir(join(root, "tmp"), { recursive: true });
    await run("chmod", ["-R", "a+rX", root]);
    await chmod(join(root, "tmp"), 0o1777);
  });
}

/** The Dockerfile's final stage, with this machine's Node.js in place of the base image. */
export async function buildOperatorImage(archive, name) {
  const { copies, user, entrypoint } = finalStageOf(await readFile("Dockerfile", "utf8"));
  // Not the bundle that other tests share: that has a package.json of its own, which would hide the lack of one here.
  const dist = `${archive}.dist`;
  await run(process.execPath, ["scripts/build.js", dist]);
  const files = Object.fromEntries(copies.map(({ from, to }) => [to, from === "dist" ? dist : from]));
  await buildImage(archive, { name, programs: { "/usr/local/bin/node": process.execPath }, files, user, entrypoint });
  await rm(dist, { recursive: true });
}

/** One of examples/operators/, bundled as `npm run example` does it, with this machine's Node.js. */
export async function buildExampleImage(archive, name, example) {
  const outfile = `${archive}.mjs`;
  await build({ ...bundleOptions("operator"), entryPoints: [`examples/operators/${example}/main.ts`], outfile });
  const [programs, files] = [{ "/bin/node": process.execPath }, { "/operator.mjs": outfile }];
  await buildImage(archive, { name, programs, files, entrypoint: ["/bin/node", "/operator.mjs"] });
}

/** Refuses any instruction that it cannot reproduce, so that the tested image never differs unnoticed. */
function finalStageOf(dockerfile) {
  const instructions = dockerfile.split("\n").filter((line) => line.trim() && !line.startsWith("#"));
  const stage = { copies: [] };
  for (const line of instructions.slice(instructions.findLastIndex((line) => line.startsWith("FROM ")) + 1)) {
    const [, from, to] = line.match(/^COPY --from=build \/source\/(\S+) (\/\S*[^/\s])$/) ?? [];
    if (from) stage.copies.push({ from, to });
    else if (line.startsWith("USER ")) stage.user = line.slice("USER ".length);
    else if (line.startsWith("ENTRYPOINT [")) stage.entrypoint = JSON.parse(line.slice("ENTRYPOINT ".length));
    else throw new Error(`Cannot reproduce "${line}" of the Dockerfile. Add it to test/support/images.ts.`);
  }
  return stage;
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
