// npm runs this before it packs the package, also when it installs it from a Git URL.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";

/**
 * Works around a bug in `npm install -g git+…`. npm symlinks its temporary clone into the global folder, unpacks the
 * package through that link, and then deletes the clone, and the package with it.
 */
function undoLinkToTemporaryClone() {
  const { _PACOTE_NO_PREPARE_: isGitInstall, npm_config_global_prefix: prefix = "" } = process.env;
  const installed = join(prefix, "lib", "node_modules", "clusterjob");
  if (!isGitInstall || !existsSync(installed) || realpathSync(installed) !== realpathSync(".")) return;
  unlinkSync(installed);
  mkdirSync(installed);
}

undoLinkToTemporaryClone();
// During `npm install`, the dependencies exist but node_modules/.package-lock.json does not yet, so look for esbuild.
if (!existsSync("node_modules/esbuild")) await import("./ensure-dependencies.js");
execFileSync(process.execPath, ["scripts/build.js"], { stdio: "inherit" });
