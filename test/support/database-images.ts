import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { cacheFolder, fillCache } from "../../src/sandbox/programs/cache.js";
import { findCondaTool, withCondaEnvironment } from "../../src/sandbox/programs/conda.js";
import { findOnPath } from "../../src/sandbox/programs/tool.js";
import { buildImage } from "./images.js";

const SHELL_TOOLS = ["sh", "cat", "chmod", "mkdir", "mv", "rm", "sleep", "sync", "touch"];

/** Programs go to /usr/bin. Modules and files keep their paths, under /usr if the engine can be moved. */
const CONTENTS = {
  postgresql: {
    packages: ["postgresql=18"],
    programs: ["postgres", "initdb", "pg_basebackup", "psql"],
    modules: ["lib/plpgsql.so", "lib/dict_snowball.so", "lib/libpqwalreceiver.so"],
    files: ["share"],
  },
  mysql: {
    packages: ["mysql-server=9", "mysql-client=9"],
    programs: ["mysqld", "mysql"],
    modules: ["lib/plugin/mysql_clone.so", "lib/plugin/component_reference_cache.so"],
    files: ["share/mysql"],
    movable: true,
  },
};

export const imageOf = (engine) => `sandbox.local/${engine}:test`;

/** The path of an archive with the engine's image, which is built once from conda-forge's packages and cached. */
export async function findDatabaseImage(engine) {
  const archive = join(cacheFolder(), `database-images-${process.arch}`, `${engine}.tar`);
  if (existsSync(archive)) return archive;
  const conda = findCondaTool();
  if (!conda) throw new Error(`The ${engine} image is built from conda-forge. Put micromamba, mamba or conda on PATH.`);
  await fillCache(join(archive, ".."), (staging) =>
    withCondaEnvironment(conda, CONTENTS[engine].packages, staging, (prefix) =>
      build(engine, join(staging.output, basename(archive)), prefix),
    ),
  );
  return archive;
}

async function build(engine, archive, prefix) {
  const { programs, modules, files, movable } = CONTENTS[engine];
  const home = movable ? "/usr" : prefix;
  const copy = (paths, from, to) => Object.fromEntries(paths.map((path) => [join(to, path), join(from, path)]));
  const tools = Object.fromEntries(SHELL_TOOLS.map((name) => [`/bin/${name}`, findOnPath(name)]));
  // initdb refuses a user who has no name.
  const passwd = join(prefix, "passwd");
  await writeFile(passwd, "database:x:999:999::/tmp:/bin/sh\n");
  await buildImage(archive, {
    name: imageOf(engine),
    programs: { ...tools, ...copy(programs, join(prefix, "bin"), "/usr/bin"), ...copy(modules, prefix, home) },
    files: { ...copy(files, prefix, home), "/etc/passwd": passwd },
  });
}
