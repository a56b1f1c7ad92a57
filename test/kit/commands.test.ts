// The commands that every operator gets from the kit, as a program and against a real API server.
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { devNull, tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { pino } from "pino";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { connect } from "../../src/kit/client/kubeconfig.js";
import {
  ClusterRole,
  ClusterRoleBinding,
  CustomResourceDefinition,
  Role,
  RoleBinding,
} from "../../src/kit/core/builtins.js";
import { ownerReferenceTo } from "../../src/kit/core/owner.js";
import {
  ConfigMap,
  Deployment,
  defineController,
  defineOperator,
  defineResource,
  defineVersion,
  defineWebhook,
  Namespace,
  Pod,
  z,
} from "../../src/kit/index.js";
import { install } from "../../src/kit/install/install.js";
import { migrate, moveOwnerReferences } from "../../src/kit/install/migrate.js";
import { uninstall } from "../../src/kit/install/uninstall.js";
import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration } from "../../src/kit/install/webhooks.js";
import { serveWebhooks } from "../../src/kit/webhooks/serve.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { clusterjob, kubectl, start } from "../support/cli.js";
import { startFaultProxy } from "../support/fault-proxy.js";
import { findTool } from "../support/tools.js";

const helm = await findTool("helm");
const folder = mkdtempSync(join(tmpdir(), "clusterjob-commands-"));
const program = join(folder, "notes.mjs");
let sandbox;
let client;

beforeAll(async () => {
  const banner = { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' };
  const entryPoints = ["test/kit/notes-operator.ts"];
  await build({ entryPoints, outfile: program, bundle: true, platform: "node", format: "esm", banner });
  sandbox = await startSandbox({ nodes: 0, simulate: true });
  client = sandbox.client;
});

afterAll(async () => {
  await sandbox?.stop();
  rmSync(folder, { recursive: true });
});

const launch = (args, env = {}) =>
  start(process.execPath, [program, ...args], "", { KUBECONFIG: sandbox.kubeconfig, ...env });
const notes = (line, env) => launch(Array.isArray(line) ? line : line.split(" "), env).ended;
const ends = (code, pattern = /^/) => ({ code, stderr: expect.stringMatching(pattern) });
const kindOf = (group, kind) => ({ group, version: "v1", kind, plural: `${kind.toLowerCase()}s`, namespaced: true });

describe("flags", () => {
  test("help describes the settings, and offers nothing for webhooks or versions", async () => {
    const help = (await notes("help controller")).stdout.replace(/\s+/g, " ");
    expect(help).toContain("--text <text> what each note says (required; variable: NOTES_TEXT)");
    expect(help).toContain("(choices: dry, warm; default: dry;");
    expect(help).not.toContain("webhook");
    expect(await notes("migrate")).toMatchObject(ends(2, /unknown command/));
  });

  test.each([
    ["controller", {}, /--text is required.*NOTES_TEXT/],
    ["install", {}, /cannot start without --text/],
    ["manifests --copies 0", {}, /--copies: /],
    ["manifests --watch-namespace a,,b", {}, /namespace's name/],
    ["install --text a --watch-namespace absent", {}, /absent, which does not exist/],
    ["controller --text a -n a --watch-namespace b", {}, /does not include/],
    ["controller", { NOTES_EXTRA_FIELD: "image" }, /"image".*already has --image/],
  ])("`%s` with %j is refused", async (line, env, message) => {
    expect(await notes(line, env)).toMatchObject({ ...ends(2, message), stdout: "" });
    expect(await client.find(Namespace, { name: "notes-system" })).toBeUndefined();
  });

  test("ClusterJob cannot be limited to a namespace", async () => {
    expect(await clusterjob(["manifests", "--watch-namespace=a"])).toMatchObject(ends(2, /must see all namespaces/));
  });
});

describe("manifests in a folder", () => {
  const flags = [
    "--image=example.com:5000/notes:1.0",
    "--watch-namespace=a",
    '--text=$(A): "{{b}}" #c',
    "--tolerate=k",
  ];
  function byName(text) {
    const objects = parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
    return Object.fromEntries(objects.map((each) => [`${each.kind} ${each.metadata.name}`, each]));
  }
  let printed;
  const manifests = () => (printed ??= notes(["manifests", ...flags]).then(({ stdout }) => byName(stdout)));

  test("a kustomize base has the same objects, and keeps the user's edits", async () => {
    const base = join(folder, "base");
    expect(await notes(["manifests", "--kustomize", base])).toMatchObject(ends(0, /will not start without --text/));
    const path = join(base, "kustomization.yaml");
    writeFileSync(path, `${readFileSync(path, "utf8")}# mine\n`);
    expect(await notes(["manifests", ...flags, "--kustomize", base])).toMatchObject({ code: 0, stdout: "" });
    expect(readFileSync(path, "utf8")).toContain("# mine");
    expect(byName((await kubectl(sandbox, ["kustomize", base])).stdout)).toEqual(await manifests());
  });

  test.skipIf(!helm)("so has a chart, in any namespace", async () => {
    const chart = join(folder, "chart");
    expect(await notes(["manifests", ...flags, "--helm", chart])).toMatchObject({ code: 0 });
    const run = (...args) => start(helm, args, "", { HOME: folder, KUBECONFIG: devNull }).ended;
    expect(await run("lint", "--strict", chart)).toMatchObject({ code: 0 });
    const { stdout } = await run("template", "release", chart, "--kube-version=1.30.0", "-n", "ops");
    const { "Namespace ops": _, ...expected } = JSON.parse(
      JSON.stringify(await manifests()).replaceAll("notes-system", "ops"),
    );
    expected["CustomResourceDefinition notes.notes.test"].metadata.annotations["helm.sh/resource-policy"] = "keep";
    expect(byName(stdout)).toEqual(expected);
  });

  test("someone else's chart is not overwritten", async () => {
    const chart = join(folder, "theirs");
    mkdirSync(chart);
    writeFileSync(join(chart, "values.yaml"), "mine: true\n");
    expect(await notes(["manifests", "--helm", chart])).toMatchObject(ends(2, /values.yaml was not written by/));
    expect(() => readFileSync(join(chart, "Chart.yaml"))).toThrow("ENOENT");
  });
});

// These tests take one operator from empty to installed and back, so their order matters.
describe("an operator in some namespaces, with settings and a finalizer", () => {
  const Note = kindOf("notes.test", "Note");
  const CRD = { name: "notes.notes.test" };
  const OPERATOR = { name: "notes", namespace: "notes-system" };
  const args = async () => (await client.get(Deployment, OPERATOR)).spec.template.spec.containers[0].args.slice(3);
  const addNote = (namespace, name, finalizers) =>
    client.create(Note, { metadata: { namespace, name, finalizers }, spec: {} });

  /** The namespaces where the controller has a role or a binding, with "*" for the whole cluster. */
  async function reach() {
    const kinds = [ClusterRole, ClusterRoleBinding, Role, RoleBinding];
    const all = await Promise.all(kinds.map((kind) => client.list(kind)));
    const own = all.flat().filter(({ metadata }) => ["notes", "notes-controller"].includes(metadata.name));
    return [...new Set(own.map(({ metadata }) => metadata.namespace ?? "*"))].sort();
  }

  /** Runs the controller with the installed rights, and gives the requests that it has made. */
  async function startController(flags, env) {
    const kubeconfig = await sandbox.kubeconfigFor(OPERATOR);
    const proxy = await startFaultProxy(kubeconfig);
    const { child, ended } = launch(["controller", "--no-leader-elect", ...flags], {
      KUBECONFIG: proxy.kubeconfig,
      ...env,
    });
    onTestFinished(async () => {
      child.kill("SIGKILL");
      await ended;
      await proxy.stop();
    });
    return proxy.requests;
  }

  test("install keeps the namespaces and settings, and takes away the rights that are no longer needed", async () => {
    for (const name of ["a", "b", "c"]) await client.create(Namespace, { metadata: { name } });
    await client.create(ClusterRole, { metadata: { name: "notes-admin" } });
    expect(await notes("install --text hi --copies 2")).toMatchObject(ends(0, /notes-admin is someone else's/));
    expect(await reach()).toEqual(["*", "notes-system"]);

    expect(await notes("install --watch-namespace a,c --no-tidy")).toMatchObject({ code: 0 });
    expect(await args()).toEqual(["--watch-namespace=a,c", "--text=hi", "--copies=2", "--tidy=false"]);
    expect(await reach()).toEqual(["a", "c", "notes-system"]);

    expect(await notes("install --reset-config --text ho")).toMatchObject(ends(0, /still watches only a, c/));
    expect(await args()).toEqual(["--watch-namespace=a,c", "--text=ho"]);

    expect(await notes("install --no-watch-namespace")).toMatchObject({ code: 0 });
    expect(await reach()).toEqual(["*", "notes-system"]);
    expect(await notes("install --watch-namespace a --watch-namespace b --no-proxy x --no-proxy y")).toMatchObject({
      code: 0,
    });
    expect(await reach()).toEqual(["a", "b", "notes-system"]);
  });

  test("with Roles alone the controller works, and touches no other namespace", async () => {
    for (const namespace of ["c", "a", "b"]) await addNote(namespace, "first");
    const requests = await startController(await args(), { NOTES_TEXT: "loses", NOTES_TONE: "warm" });
    for (const namespace of ["a", "b"]) {
      const config = async () => JSON.parse((await client.get(ConfigMap, { namespace, name: "first" })).data.config);
      await expect.poll(config).toEqual({ text: "ho", copies: 1, tidy: true, noProxy: ["x", "y"], tone: "warm" });
    }
    expect(requests.filter(({ path }) => !/\/namespaces\/[ab]\//.test(path))).toEqual([]);
    expect((await client.get(Note, { namespace: "c", name: "first" })).metadata.finalizers).toBeUndefined();
  });

  test("controller -n serves that namespace only", async () => {
    for (const namespace of ["a", "b"]) await addNote(namespace, "second");
    const requests = await startController(["-n", "b", "--text=hi"]);
    await expect.poll(() => client.find(ConfigMap, { namespace: "b", name: "second" })).toBeDefined();
    expect(requests.filter(({ path }) => !path.includes("/namespaces/b/"))).toEqual([]);
  });

  test("uninstall is refused before any change while objects have finalizers", async () => {
    expect(await notes("uninstall")).toMatchObject(
      ends(2, /^error: .*Note a\/first \(notes.test\/clean\).*\n.*--force/),
    );
    expect((await client.get(Deployment, OPERATOR)).metadata.deletionTimestamp).toBeUndefined();
  });

  test("install brings back the controller that a CRD's deletion waits for, and then the CRD", async () => {
    await client.delete(Deployment, OPERATOR);
    await client.delete(CustomResourceDefinition, CRD);
    expect(await notes("install --crds-only")).toMatchObject(
      ends(2, /waits for the finalizers of Note a\/first.*\n.*--force/),
    );

    const installing = launch(["install", "--text=hi", "--watch-namespace=a,b"]);
    await expect.poll(() => installing.output.stderr).toMatch(/Deployment .* applied\n.*waiting for the finalizers/);
    // This stands in for the Deployment's pod, since the cluster has no node.
    await startController(await args());
    expect(await installing.ended).toMatchObject({ code: 0 });
    expect((await client.get(CustomResourceDefinition, CRD)).metadata.deletionTimestamp).toBeUndefined();
    expect(await client.list(Note)).toEqual([]);
  });

  test("uninstall --force strips finalizers, finds every role, and deletes no watched namespace", async () => {
    await addNote("a", "held", ["notes.test/clean", "other.test/too"]);
    await client.delete(Deployment, OPERATOR);
    expect(await notes("uninstall --force")).toMatchObject({ code: 0 });
    expect(await client.find(CustomResourceDefinition, CRD)).toBeUndefined();
    expect(await reach()).toEqual([]);
    const left = (await client.list(ClusterRole)).map(({ metadata }) => metadata.name);
    expect(left.filter((name) => name.startsWith("notes"))).toEqual(["notes-admin"]);
    for (const name of ["a", "b"]) expect((await client.get(Namespace, { name })).status.phase).toBe("Active");
  });
});

describe.concurrent("what is not the operator's", () => {
  const operatorNamed = (name) => defineOperator({ name, controllers: [defineController({ for: ConfigMap })] });

  test("its own namespace stays if it is watched, however often uninstall runs", async ({ expect }) => {
    const [operator, name] = [operatorNamed("homely"), "homely-system"];
    await install(client, operator, { watchNamespaces: [name] });
    for (const _ of [1, 2]) await uninstall(client, operator);
    expect((await client.get(Namespace, { name })).status.phase).toBe("Active");
  });

  test("a ClusterRole of the same name outlives an operator that has only Roles", async ({ expect }) => {
    const operator = operatorNamed("namesake");
    const { metadata } = await client.create(ClusterRole, { metadata: { name: operator.name } });
    await install(client, operator, { watchNamespaces: ["default", "namesake-system"] });
    await uninstall(client, operator);
    expect((await client.get(ClusterRole, metadata)).metadata).toEqual(metadata);
  });

  test("uninstall says whose finalizer it waits for", async ({ expect }) => {
    const names = { group: "waits.test", version: "v1", kind: "Box" };
    const Box = defineResource({ ...names, spec: z.object({}), status: z.object({}) });
    const operator = defineOperator({ name: "waits", controllers: [], resources: [Box], async afterUninstall() {} });
    await install(client, operator, { crdsOnly: true });
    await client.create(Box, { metadata: { name: "held", finalizers: ["other.test/hold"] }, spec: {} });
    const lines = [];
    const ended = uninstall(client, operator, { crdsOnly: true, progress: (line) => lines.push(line) });
    await expect.poll(() => lines.join()).toMatch(/waiting for the finalizers of Box default\/held \(other.test/);
    await client.patch(Box, { name: "held" }, { metadata: { finalizers: null } });
    await ended;
  });
});

test("the program serves its webhooks where the flags say, and removes them when it stops", async () => {
  const spare = createServer().listen(0, "127.0.0.1");
  await once(spare, "listening");
  const { port } = spare.address();
  await once(spare.close(), "close");
  const url = `https://localhost:${port}`;
  await notes("install --crds-only");
  const flags = ["--no-leader-elect", "--text=hi", `--webhook-bind-address=127.0.0.1:${port}`, `--webhook-url=${url}`];
  const { child, output, ended } = launch(["controller", ...flags], { NOTES_REFUSAL: "no more notes" });
  onTestFinished(() => void child.kill("SIGKILL"));
  await expect.poll(() => output.stdout + output.stderr).toContain("controller started");
  const configuration = () => client.find(ValidatingWebhookConfiguration, { name: "notes" });
  expect((await configuration()).webhooks.at(-1).clientConfig.url).toContain(`${url}/validate/`);
  const note = { metadata: { name: "refused" }, spec: {} };
  await expect(client.create(kindOf("notes.test", "Note"), note)).rejects.toThrow("no more notes");
  child.kill("SIGTERM");
  await ended;
  expect(await configuration()).toBeUndefined();
});

describe.concurrent("versions", () => {
  /** Four releases of an operator: v1 alone, v1 stored with v2 beside it, the other way round, and v2 alone. */
  function releases(name) {
    const names = { group: `${name}.test`, kind: "Box", status: z.object({}) };
    const v1 = { ...names, version: "v1", spec: z.object({ size: z.int() }) };
    const v2 = { ...names, version: "v2", spec: z.object({ width: z.int() }) };
    const up = ({ spec }) => ({ spec: { width: spec.size } });
    const down = ({ spec }) => ({ spec: { size: spec.width } });
    const [V1, V2] = [defineResource(v1), defineResource(v2)];
    const validate = ({ metadata }) => (metadata.labels?.refuse ? "it is refused" : undefined);
    const release = (resource, more) => defineOperator({ name, controllers: [], resources: [resource], ...more });
    const both = (stored, version) =>
      release(stored, { versions: [defineVersion(stored, version)], webhooks: [defineWebhook(stored, { validate })] });
    return {
      V1,
      V2,
      crd: () => client.get(CustomResourceDefinition, { name: `boxes.${name}.test` }),
      onlyV1: release(V1),
      storesV1: both(V1, { ...v2, fromStored: up, toStored: down }),
      storesV2: both(V2, { ...v1, fromStored: down, toStored: up }),
      onlyV2: release(V2),
    };
  }

  function serve(operator, through = client) {
    const options = { log: pino({ level: "silent" }), signal: new AbortController().signal, address: { port: 0 } };
    return serveWebhooks(operator, { client: through, ...options });
  }
  const configurationsOf = (name) =>
    Promise.all(
      [MutatingWebhookConfiguration, ValidatingWebhookConfiguration].map((kind) => client.find(kind, { name })),
    );

  test("objects move from one version to another, and no edit is lost", async ({ expect, onTestFinished }) => {
    const { V1, V2, crd, onlyV1, storesV1, storesV2, onlyV2 } = releases("moves");
    const crdsOnly = { crdsOnly: true };
    await install(client, onlyV1, crdsOnly);
    const apply = (kind, name, spec) => client.apply(kind, { metadata: { name }, spec }, { fieldManager: "user" });
    for (let size = 0; size < 12; size++) await apply(V1, `box-${size}`, { size });
    await client.create(V1, { metadata: { name: "bad", labels: { refuse: "yes" } }, spec: { size: 0 } });
    await expect(install(client, onlyV2, crdsOnly)).rejects.toThrow(/stored as v1.*\n.*still serves v1/);

    const lines = [];
    await install(client, storesV1, { ...crdsOnly, progress: (line) => lines.push(line) });
    const owning = (operator, kind) => ({
      ...operator,
      controllers: [defineController({ for: kind, owns: [ConfigMap], async reconcile() {} })],
    });
    async function createChild(name, kind) {
      const ownerReferences = [ownerReferenceTo(kind, await client.get(kind, { name: "box-0" }))];
      const labels = { "app.kubernetes.io/managed-by": "moves" };
      await client.create(ConfigMap, { metadata: { name, labels, ownerReferences } });
    }
    const ownerOf = async (name) => (await client.get(ConfigMap, { name })).metadata.ownerReferences;
    const first = await serve(owning(storesV1, V2));
    try {
      expect((await client.get(V2, { name: "box-3" })).spec).toEqual({ width: 3 });
      await createChild("of-v2", V2);
    } finally {
      await first.close();
    }
    // v2 is not served now, so the garbage collector would find no owner there.
    expect(await ownerOf("of-v2")).toMatchObject([{ apiVersion: "moves.test/v1", name: "box-0" }]);
    await client.delete(ConfigMap, { name: "of-v2" });
    await expect(migrate(client, storesV2)).rejects.toThrow(/stores v1, and this program stores v2/);

    await install(client, storesV2, { ...crdsOnly, progress: (line) => lines.push(line) });
    expect(lines.join()).not.toContain("warning");
    const second = await serve(storesV2);
    onTestFinished(() => second.close());
    // The controller outside the cluster goes on converting.
    await install(client, storesV2, crdsOnly);
    await expect(install(client, onlyV2, crdsOnly)).rejects.toThrow(/stored as v1.*\n.*run `migrate`/);
    await expect(migrate(client, storesV2)).rejects.toThrow(/default\/bad: .*it is refused/);
    expect((await crd()).status.storedVersions).toEqual(["v1", "v2"]);

    await client.delete(V2, { name: "bad" });
    const edits = [
      client.patch(V2, { name: "box-1" }, { spec: { width: 100 } }),
      client.delete(V2, { name: "box-11" }),
    ];
    await Promise.all([migrate(client, storesV2), ...edits]);
    await migrate(client, storesV2);
    expect((await crd()).status.storedVersions).toEqual(["v2"]);

    await createChild("of-v1", V1);
    await install(client, owning(onlyV2, V2), crdsOnly);
    await second.close();
    expect(await ownerOf("of-v1")).toMatchObject([{ apiVersion: "moves.test/v2", name: "box-0", controller: true }]);
    const widths = (await client.list(V2)).map(({ spec }) => spec.width);
    expect(widths).toEqual([0, 100, 10, 2, 3, 4, 5, 6, 7, 8, 9]);
    await expect
      .poll(() => client.request({ method: "GET", path: "/apis/moves.test" }))
      .toMatchObject({ versions: [{ version: "v2" }] });
    expect((await apply(V2, "box-2", { width: 20 })).spec).toEqual({ width: 20 });
  });

  test("install leaves the pods' caBundle alone, and clears up once the webhooks are dropped", async ({ expect }) => {
    const { crd, onlyV1, storesV1 } = releases("keeps");
    await install(client, storesV1);
    const [, caBundle] = /certificate-authority-data: (\S+)/.exec(readFileSync(sandbox.kubeconfig, "utf8"));
    const clientConfig = { caBundle };
    const [, { webhooks }] = await configurationsOf("keeps");
    const patch = { webhooks: [{ name: webhooks[0].name, clientConfig }] };
    const asPod = { fieldManager: "keeps" };
    await client.patch(ValidatingWebhookConfiguration, { name: "keeps" }, patch, { type: "strategic", ...asPod });
    await client.patch(
      CustomResourceDefinition,
      (await crd()).metadata,
      { spec: { conversion: { webhook: { clientConfig } } } },
      asPod,
    );

    await install(client, storesV1);
    expect((await crd()).spec.conversion.webhook.clientConfig).toMatchObject(clientConfig);
    expect((await configurationsOf("keeps"))[1].webhooks[0].clientConfig).toMatchObject(clientConfig);

    await install(client, onlyV1);
    expect((await crd()).spec.conversion).toEqual({ strategy: "None" });
    expect(await configurationsOf("keeps")).toEqual([undefined, undefined]);
    expect(await client.find(ClusterRole, { name: "keeps-webhook" })).toBeUndefined();
  });

  test("the garbage collector gets a second to finish with a moved owner reference", async ({ expect }) => {
    const { V1, onlyV1 } = releases("waits");
    await install(client, onlyV1, { crdsOnly: true });
    const owner = await client.create(V1, { metadata: { name: "owner" }, spec: { size: 1 } });
    const ownerReferences = [ownerReferenceTo({ ...V1, version: "v0" }, owner)];
    const labels = { "app.kubernetes.io/managed-by": "waits" };
    const child = await client.create(ConfigMap, { metadata: { name: "waits", labels, ownerReferences } });
    const operator = { name: "waits", controllers: [{ for: V1, owns: [ConfigMap] }] };
    const answeredAt = new Map();
    const timed = client.fork({ onReply: ({ method }) => answeredAt.set(method, performance.now()) });

    await moveOwnerReferences(timed, operator, V1, { isKept: (version) => version === "v1" });
    expect(performance.now() - answeredAt.get("PATCH")).toBeGreaterThan(900);
    const { metadata } = await client.get(ConfigMap, child.metadata);
    expect(metadata.ownerReferences).toEqual([ownerReferenceTo(V1, owner)]);
  });

  test("uninstall stops the pods and then conversion, without waiting for the garbage collector", async ({
    expect,
  }) => {
    const { crd, storesV1 } = releases("stuck");
    await sandbox.simulated.add([{ name: "stuck" }]);
    sandbox.simulated.script("stuck-system", () => new Promise(() => {}));
    await install(client, storesV1, { image: "stuck" });
    const ref = { namespace: "stuck-system", name: "stuck" };
    await expect.poll(async () => (await client.get(Deployment, ref)).status.readyReplicas).toBeGreaterThan(0);
    // It keeps the Deployment, as a garbage collector does that waits for the conversion webhook.
    await client.patch(Deployment, ref, { metadata: { finalizers: ["stuck.test/hold"] } });
    const uninstalled = uninstall(client, storesV1);

    await expect.poll(async () => (await crd()).spec.conversion.strategy).toBe("None");
    expect(await client.list(Pod, { namespace: ref.namespace, fieldSelector: "status.phase!=Failed" })).toEqual([]);
    await client.patch(Deployment, ref, { metadata: { finalizers: null } });
    await uninstalled;
    await expect(crd()).rejects.toThrow("not found");
  });

  test("uninstall stops conversion if a Deployment with no ready pod is stuck in deletion", async ({ expect }) => {
    const { crd, storesV1 } = releases("going");
    sandbox.simulated.scriptStart("going-system", () => ({ reason: "ImagePullBackOff" }));
    await install(client, storesV1, { image: "going" });
    const ref = { namespace: "going-system", name: "going" };
    await expect.poll(() => client.list(Pod, { namespace: ref.namespace })).toHaveLength(2);
    await client.patch(Deployment, ref, { metadata: { finalizers: ["going.test/hold"] } });
    await client.delete(Deployment, ref);
    const uninstalled = uninstall(client, storesV1);

    await expect.poll(async () => (await crd()).spec.conversion.strategy).toBe("None");
    await client.patch(Deployment, ref, { metadata: { finalizers: null } });
    await uninstalled;
    await expect(crd()).rejects.toThrow("not found");
  });

  test("an uninstall that stops late does not pass one version off as another", async ({ expect }) => {
    const { crd, storesV1 } = releases("stops");
    await install(client, storesV1);
    const afterUninstall = () => Promise.reject(new Error("not yet"));
    await expect(uninstall(client, { ...storesV1, afterUninstall })).rejects.toThrow("not yet");
    expect((await crd()).spec.conversion.strategy).toBe("Webhook");
    await uninstall(client, storesV1);
  });

  test("uninstall gets past the webhooks of a controller that died outside the cluster", async ({ expect }) => {
    const { V1, crd, onlyV1, storesV2 } = releases("dies");
    await install(client, onlyV1, { crdsOnly: true });
    await client.create(V1, { metadata: { name: "old", finalizers: ["dies.test/clean"] }, spec: { size: 1 } });
    await install(client, storesV2, { crdsOnly: true });
    const doomed = connect({ kubeconfig: sandbox.kubeconfig });
    const server = await serve(storesV2, doomed);
    doomed.close();
    await server.close().catch(() => {});
    expect(await configurationsOf("dies")).not.toContain(undefined);

    await expect(uninstall(client, storesV2, { crdsOnly: true })).rejects.toThrow(/finalizers.*\n.*--force/);
    await uninstall(client, storesV2, { crdsOnly: true, force: true });
    await expect(crd()).rejects.toThrow("not found");
    expect(await configurationsOf("dies")).toEqual([undefined, undefined]);
  });
});
