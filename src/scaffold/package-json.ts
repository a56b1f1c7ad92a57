import type { BuildOptions } from "esbuild";
import { messageOf, UserError } from "../kit/core/errors.js";
import { readText } from "./files.js";
import { checkDomain } from "./names.js";

/** What we use of a project's package.json. */
export interface PackageJson {
  clusterjob: { domain: string; esbuild?: BuildOptions };
  scripts?: Record<string, unknown>;
  dependencies?: Record<string, unknown>;
}

/** Throws unless the folder is the top of an operator project. */
export function readPackageJson(folder: string): PackageJson {
  const text = readText(folder, "package.json") ?? "{}";
  let packageJson: PackageJson | null;
  try {
    packageJson = JSON.parse(text);
  } catch (error) {
    throw new UserError(`Cannot read package.json: ${messageOf(error)}\nMend it, and try again.`);
  }
  if (typeof packageJson?.clusterjob?.domain !== "string") {
    throw new UserError("This folder is not the top of an operator project. Go there, or run `clusterjob kit init`.");
  }
  checkDomain(packageJson.clusterjob.domain);
  return packageJson;
}

/** The first release had no webhooks or versions. Only its archive has no digest in its name. */
export function requireWebhookSupport({ dependencies }: PackageJson): void {
  if (dependencies?.clusterjob !== "file:vendor/clusterjob-0.1.0.tgz") return;
  throw new UserError(
    "The project's copy of the kit has no webhooks or versions. Run `clusterjob kit update` and `npm install` first.",
  );
}
