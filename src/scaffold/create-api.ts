import { appendFileSync, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { messageOf, UserError } from "../kit/core/errors.js";
import { decodeText } from "../kit/core/text.js";
import { pluralOf } from "../kit/schema/resource.js";
import { createFiles, fill } from "./files.js";
import { checkApi, checkDomain } from "./names.js";
import test from "./templates/api/controller.test.ts.tmpl";
import controller from "./templates/api/controller.ts.tmpl";
import resource from "./templates/api/resource.ts.tmpl";
import sample from "./templates/api/sample.yaml.tmpl";

const LIST = "src/controllers.ts";
// Names that a kind's constant must not shadow: the templates' imports, and globals of newer versions of Node.js.
const TAKEN = /^(ConfigMap|(Async)?Iterator|(Async)?DisposableStack|Float16Array|SuppressedError|Temporal)$/;

export interface ApiOptions {
  /** Without the project's domain. */
  group: string;
  version: string;
  kind: string;
  namespaced: boolean;
}

/** Adds a kind and its controller to the project in the folder, and returns the paths of the new files. */
export function createApi(folder: string, api: ApiOptions): string[] {
  const { group, version, kind, namespaced } = api;
  const domain = domainOf(folder);
  checkApi(api, domain);
  refuseClash(folder, api);
  const values = {
    group: `${group}.${domain}`,
    version,
    kind,
    constant: TAKEN.test(kind) || kind in globalThis ? `${kind}Resource` : kind,
    scope: namespaced ? "Namespaced" : "Cluster",
    sampleRef: namespaced ? '{ name: "sample", namespace: "default" }' : '{ name: "sample" }',
    childMetadata: namespaced ? "{ name }" : '{ name, namespace: "default" }',
  };
  const id = `${group}/${kind.toLowerCase()}`;
  const files = {
    [`src/api/${id}/resource.ts`]: fill(resource, values),
    [`src/api/${id}/controller.ts`]: fill(controller, values),
    [`src/api/${id}/controller.test.ts`]: fill(test, values),
    [`src/api/${id}/sample.yaml`]: fill(sample, { ...values, kind: yamlString(kind) }),
  };
  createFiles(folder, files, () => {
    appendLine(join(folder, LIST), `export { controller as "${id}" } from "./api/${id}/controller.js";`);
  });
  return Object.keys(files);
}

function domainOf(folder: string): string {
  const file = join(folder, "package.json");
  let domain: unknown;
  try {
    if (existsSync(file)) domain = JSON.parse(decodeText(readFileSync(file)))?.clusterjob?.domain;
  } catch (error) {
    throw new UserError(`Cannot read package.json: ${messageOf(error)}\nMend it, and try again.`);
  }
  if (typeof domain !== "string") {
    throw new UserError("This folder is not the top of an operator project. Go there, or run `clusterjob kit init`.");
  }
  if (!existsSync(join(folder, LIST))) throw new UserError(`${LIST}, the list of controllers, is gone. Restore it.`);
  checkDomain(domain);
  return domain;
}

/** Within a group, the API server refuses a kind whose singular, plural or list name is already in use. */
function refuseClash(folder: string, { group, kind }: ApiOptions): void {
  const namesOf = (singular: string) => [singular, pluralOf(singular), `${singular}list`];
  const wanted = namesOf(kind.toLowerCase());
  const groupFolder = join(folder, "src/api", group);
  const others = existsSync(groupFolder) && statSync(groupFolder).isDirectory() ? readdirSync(groupFolder) : [];
  const clash = others
    .filter((other) => existsSync(join(groupFolder, other, "resource.ts")))
    .find((other) => namesOf(other).some((name) => wanted.includes(name)));
  if (!clash) return;
  const cause = clash === kind.toLowerCase() ? "already exists" : "shares an API name with the kind";
  throw new UserError(`The kind ${kind} ${cause} in src/api/${group}/${clash}. Choose another --kind or --group.`);
}

/** kubectl reads YAML 1.1, in which these words are not strings. */
function yamlString(word: string): string {
  return /^(y|n|yes|no|on|off|true|false|null)$/i.test(word) ? `"${word}"` : word;
}

function appendLine(file: string, line: string): void {
  const lines = decodeText(readFileSync(file)).split("\n");
  // The line already exists if the user deleted the kind's folder and is now creating the kind again.
  if (!lines.includes(line)) appendFileSync(file, `${lines.at(-1) ? "\n" : ""}${line}\n`);
}
