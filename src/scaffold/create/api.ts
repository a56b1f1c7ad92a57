import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../../kit/core/errors.js";
import { pluralOf } from "../../kit/schema/resource.js";
import { applyChange, type Change, fill } from "../files.js";
import { checkApi } from "../names.js";
import { readPackageJson, requireWebhookSupport } from "../package-json.js";
import test from "../templates/api/controller.test.ts.tmpl";
import controller from "../templates/api/controller.ts.tmpl";
import resource from "../templates/api/resource.ts.tmpl";
import sample from "../templates/api/sample.yaml.tmpl";
import { idOf, readKind } from "./kind-source.js";
import { addClusterFixture, addToList } from "./shared-files.js";
import { addVersion } from "./version.js";

// Names that a kind's constant must not shadow: the templates' imports, and globals of newer versions of Node.js.
const TAKEN = /^(ConfigMap|(Async)?Iterator|(Async)?DisposableStack|Float16Array|SuppressedError|Temporal)$/;

export interface ApiOptions {
  /** Without the project's domain. */
  group: string;
  version: string;
  kind: string;
  /** Default: true for a new kind. */
  namespaced?: boolean;
}

/** Adds a kind and its controller to the project in the folder, or another version if the project has the kind. */
export function createApi(folder: string, api: ApiOptions): Change {
  const packageJson = readPackageJson(folder);
  const { domain } = packageJson.clusterjob;
  checkApi(api, domain);
  const existing = readKind(folder, api);
  if (existing) requireWebhookSupport(packageJson);
  const changes = existing ? addVersion(folder, existing, api) : addKind(folder, domain, api);
  return applyChange(folder, ...changes, addClusterFixture(folder), { notes: ["Next, run `npm test`."] });
}

function addKind(folder: string, domain: string, api: ApiOptions): Change[] {
  const { group, version, kind, namespaced = true } = api;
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
  const id = idOf(api);
  const created = {
    [`src/api/${id}/resource.ts`]: fill(resource, values),
    [`src/api/${id}/controller.ts`]: fill(controller, values),
    [`src/api/${id}/controller.test.ts`]: fill(test, values),
    [`src/api/${id}/sample.yaml`]: fill(sample, { ...values, kind: yamlString(kind) }),
  };
  const line = `export { controller as "${id}" } from "./api/${id}/controller.js";`;
  return [{ created }, addToList(folder, "controllers", line)];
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
