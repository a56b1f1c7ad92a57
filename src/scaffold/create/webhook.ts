import { stringify } from "yaml";
import { UserError } from "../../kit/core/errors.js";
import { applyChange, type Change, fill, readText } from "../files.js";
import { checkApi } from "../names.js";
import { readPackageJson, requireWebhookSupport } from "../package-json.js";
import defaultTest from "../templates/webhook/default.test.ts.tmpl";
import defaultHook from "../templates/webhook/default.ts.tmpl";
import validateTest from "../templates/webhook/validate.test.ts.tmpl";
import validateHook from "../templates/webhook/validate.ts.tmpl";
import test from "../templates/webhook/webhook.test.ts.tmpl";
import webhook from "../templates/webhook/webhook.ts.tmpl";
import { BUILT_IN_KINDS } from "./built-in-kinds.js";
import { idOf, type KindSource, readKind } from "./kind-source.js";
import { addClusterFixture, addToList } from "./shared-files.js";

const CONVERSION =
  "Conversion needs no webhook of yours: `clusterjob kit create api` with another --version adds that version, " +
  "with its conversions, and the operator serves them.";

export interface WebhookOptions {
  /** Without the project's domain. */
  group: string;
  kind: string;
  /** Default: the stored version. */
  version?: string;
  /** With none of these three, the webhook defaults and validates. */
  defaulting?: boolean;
  programmaticValidation?: boolean;
  conversion?: boolean;
}

/** What differs between a kind of the project and a built-in one. */
interface Target {
  values: { constant: string; imports: string; testImportFirst?: string; testImportLast?: string; selector?: string };
  created?: Change["created"];
}

/** Adds an admission webhook and its test to the project in the folder. */
export function createWebhook(folder: string, options: WebhookOptions): Change {
  const { defaulting, programmaticValidation, conversion } = options;
  const packageJson = readPackageJson(folder);
  checkApi({ ...options, version: options.version ?? "v1" }, packageJson.clusterjob.domain);
  const chose = defaulting || programmaticValidation;
  if (conversion && !chose) return { notes: [CONVERSION, "Nothing was written."] };
  requireWebhookSupport(packageJson);

  const id = idOf(options);
  const path = `src/api/${id}/webhook`;
  const own = readKind(folder, options);
  const target = own ? ownTarget(folder, own, options) : builtInTarget(options);
  if (readText(folder, `${path}.ts`) !== undefined) {
    throw new UserError(`${options.kind} already has a webhook. Add \`default\` or \`validate\` to ${path}.ts.`);
  }
  const chosen = (ofDefault: string, ofValidate: string) =>
    (defaulting || !chose ? ofDefault : "") + (programmaticValidation || !chose ? ofValidate : "");
  const values = {
    testImportFirst: "",
    testImportLast: "",
    selector: "",
    ...target.values,
    hooks: chosen(defaultHook, validateHook),
    tests: chosen(defaultTest, validateTest),
  };
  const created = { [`${path}.ts`]: fill(webhook, values), [`${path}.test.ts`]: fill(test, values), ...target.created };
  return applyChange(
    folder,
    { created, notes: conversion ? [CONVERSION] : [] },
    addToList(folder, "webhooks", `export { webhook as "${id}" } from "./api/${id}/webhook.js";`),
    addClusterFixture(folder),
    { notes: ["Next, run `npm test`."] },
  );
}

function ownTarget(folder: string, stored: KindSource, { kind, version = stored.version }: WebhookOptions): Target {
  const { id, constant } = stored;
  const file = version === stored.version ? "resource" : version;
  if (readText(folder, `src/api/${id}/${file}.ts`) === undefined) {
    throw new UserError(`${kind} has no version ${version}. Add it with \`clusterjob kit create api\` first.`);
  }
  const importFrom = (name: string) => `import { ${constant} } from "./${name}.js";\n`;
  return {
    values: {
      constant,
      imports: `import { defineWebhook } from "clusterjob/kit";\n${importFrom(file)}`,
      // The sample is in the stored version.
      testImportLast: importFrom("resource"),
    },
  };
}

function builtInTarget({ group, kind, version = "v1" }: WebhookOptions): Target {
  const builtIn = BUILT_IN_KINDS.find((known) => known.group === group && known.kind === kind);
  if (!builtIn) {
    const known = BUILT_IN_KINDS.map((each) => `${each.group} ${each.kind}`).join(", ");
    throw new UserError(
      `The project has no kind ${kind} in the group ${group}. Add it with \`clusterjob kit create api\`, or choose a ` +
        `built-in group and kind: ${known}. For any other kind, write defineKind and defineWebhook yourself.`,
    );
  }
  if (version !== "v1") throw new UserError(`${kind} has no version ${version}. Leave out --version.`);
  // Sorted as the project's linter wants them.
  const names = kind < "E" ? [kind, "defineWebhook"] : ["defineWebhook", kind];
  return {
    values: {
      constant: kind,
      imports: `import { ${names.join(", ")} } from "clusterjob/kit";\n`,
      testImportFirst: `import { ${kind} } from "clusterjob/kit";\n`,
      selector:
        `  // Without a selector, no ${kind} could be created or changed while the operator is down.\n` +
        '  matchLabels: { admission: "enabled" },\n',
    },
    created: { [`src/api/${idOf(builtIn)}/sample.yaml`]: stringify(builtIn.sample, { aliasDuplicateObjects: false }) },
  };
}
