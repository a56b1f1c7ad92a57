// Adds the pod and Job fields of an API server to src/kit/schema/embedded.generated.json, and removes none.
// Usage: node scripts/generate-embedded-schemas.js [KUBECONFIG]. Without a kubeconfig it asks a sandbox.
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { buildSync } from "esbuild";

const FILE = "src/kit/schema/embedded.generated.json";

// Node.js cannot import TypeScript. Under node_modules, the compiled file finds its dependencies.
const outfile = "node_modules/.cache/clusterjob/embedded-schemas.mjs";
const modules = ["sandbox/sandbox", "kit/client/kubeconfig", "kit/schema/kubernetes-types"];
buildSync({
  stdin: { contents: modules.map((path) => `export * from "./src/${path}.ts";`).join("\n"), resolveDir: "." },
  outfile,
  bundle: true,
  packages: "external",
  format: "esm",
  platform: "node",
});
const { BATCH_OPENAPI_PATH, connect, jobTemplateIn, startSandbox, widen } = await import(pathToFileURL(outfile));

/** What Kubernetes 1.35 and 1.36 added to a pod's spec. Remove it once the sandbox runs one of them or a newer one. */
function addNewerFields(schemas) {
  const fieldsOf = (type) => schemas[`io.k8s.api.core.v1.${type}`]?.properties ?? {};
  const text = { type: "string" };
  fieldsOf("Toleration").operator.enum?.push("Gt", "Lt");
  fieldsOf("PodCertificateProjection").userAnnotations ??= { type: "object", additionalProperties: text };
  fieldsOf("PodSpec").schedulingGroup ??= { type: "object", properties: { podGroupName: text } };
  fieldsOf("PodSpec").workloadRef ??= {
    type: "object",
    required: ["name", "podGroup"],
    properties: { name: text, podGroup: text, podGroupReplicaKey: text },
  };
}

const [kubeconfig] = process.argv.slice(2);
const sandbox = kubeconfig ? undefined : await startSandbox({ nodes: 0, simulate: true, progress: console.error });
const client = sandbox?.client ?? connect({ kubeconfig });
try {
  const document = await client.request({ method: "GET", path: BATCH_OPENAPI_PATH });
  addNewerFields(document.components.schemas);
  const JobTemplateSpec = widen(JSON.parse(readFileSync(FILE, "utf8")).JobTemplateSpec, jobTemplateIn(document));
  writeFileSync(FILE, `${JSON.stringify({ JobTemplateSpec }, null, 1)}\n`);
} finally {
  await (sandbox ? sandbox.stop() : client.close());
}
