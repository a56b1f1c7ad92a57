// Rewrites src/kit/schema/embedded.generated.json from the OpenAPI document of a sandbox's API server.
// Run `node scripts/generate-embedded-schemas.js` after raising the sandbox's Kubernetes version.
import { writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { buildSync } from "esbuild";
import { embed } from "./embedded-schema.js";

// Node.js cannot import TypeScript. Under node_modules, the compiled file finds its dependencies.
const outfile = "node_modules/.cache/clusterjob/sandbox.mjs";
buildSync({
  entryPoints: ["src/sandbox/sandbox.ts"],
  outfile,
  bundle: true,
  packages: "external",
  format: "esm",
  platform: "node",
});
const { startSandbox } = await import(pathToFileURL(outfile));

const sandbox = await startSandbox({ nodes: 0, simulate: true, progress: console.error });
try {
  const { components } = await sandbox.client.request({ method: "GET", path: "/openapi/v3/apis/batch/v1" });
  const { schemas } = components;
  const JobTemplateSpec = { ...embed(schemas["io.k8s.api.batch.v1.JobTemplateSpec"], schemas), required: ["spec"] };
  writeFileSync("src/kit/schema/embedded.generated.json", `${JSON.stringify({ JobTemplateSpec }, null, 1)}\n`);
} finally {
  await sandbox.stop();
}
