import { readFileSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { parseAllDocuments } from "yaml";
import { z } from "zod";
import { messageOf, UserError } from "../../core/errors.js";
import { decodeText } from "../../core/text.js";

type Kubeconfig = z.infer<ReturnType<typeof schemaFor>>;
export type Cluster = NonNullable<Kubeconfig["clusters"][number]["cluster"]>;
export type User = NonNullable<Kubeconfig["users"][number]["user"]>;

/** The fields that we use. Relative paths are resolved from the kubeconfig's folder. */
function schemaFor(file: string) {
  // Generated files often leave a port or a `true` unquoted.
  const text = z.preprocess(
    (value) => (["number", "boolean"].includes(typeof value) ? String(value) : value),
    z.string(),
  );
  const flag = z.union([z.boolean(), z.stringbool()]); // kubectl also takes yes, no, on and off.
  const path = text.transform((path) => path && resolve(dirname(file), path));
  const fields = <Shape extends z.ZodRawShape>(shape: Shape) => z.object(shape).partial();
  const named = <Shape extends z.ZodRawShape>(shape: Shape) => z.array(fields({ name: text, ...shape })).default([]);
  const cluster = fields({
    server: text,
    "proxy-url": text,
    "tls-server-name": text,
    "certificate-authority": path,
    "certificate-authority-data": text,
    "insecure-skip-tls-verify": flag,
    "disable-compression": flag,
    extensions: named({ extension: z.unknown() }),
  });
  const exec = fields({
    command: text.transform((command) => (command === basename(command) ? command : resolve(dirname(file), command))),
    args: z.array(text),
    env: named({ value: text }),
    apiVersion: text,
    installHint: text,
    interactiveMode: text,
    provideClusterInfo: flag,
  });
  const user = fields({
    "client-certificate": path,
    "client-certificate-data": text,
    "client-key": path,
    "client-key-data": text,
    token: text,
    tokenFile: path,
    "token-file": text, // The spelling of Kubernetes' JavaScript client, relative to the working directory.
    username: text,
    password: text,
    exec,
    "auth-provider": fields({ name: text, config: z.record(text, text) }),
    as: text,
    "as-uid": text,
    "as-groups": z.array(text),
    "as-user-extra": z.record(text, z.array(text)),
  });
  const contexts = named({ context: fields({ cluster: text, user: text, namespace: text }) });
  const shape = { "current-context": text.optional(), contexts, clusters: named({ cluster }), users: named({ user }) };
  return z.object(shape, "it is not a YAML mapping");
}

export function readKubeconfig(file: string): Kubeconfig {
  try {
    return schemaFor(file).parse(parseYaml(readFileSync(file)) ?? {});
  } catch (error) {
    const issue = error instanceof z.ZodError ? error.issues[0] : undefined;
    const cause = issue ? [issue.path.join("."), issue.message].filter(Boolean).join(": ") : messageOf(error);
    throw new UserError(`Cannot read the kubeconfig ${file}: ${cause}. Correct it, or name another.`);
  }
}

/** Reads YAML as kubectl does: only the first document, the last of a repeated key, and null as unset. */
export function parseYaml(bytes: Uint8Array) {
  const [document] = parseAllDocuments(decodeText(bytes), { merge: true, uniqueKeys: false, prettyErrors: false });
  if (document?.errors[0]) throw document.errors[0];
  return document?.toJS({ reviver: (_, value) => value ?? undefined });
}

/** The content of a `…-data` field, else of the file that its sibling names. */
export function dataOrFile(base64?: string, path?: string): string | undefined {
  return base64 || path ? decodeText(base64 ? Buffer.from(base64, "base64") : readFileSync(path ?? "")) : undefined;
}
