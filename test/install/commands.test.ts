import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parse, parseAllDocuments, stringify } from "yaml";
import { ClusterJob } from "../../src/api/cluster-job.js";
import {
  ClusterRole,
  CustomResourceDefinition,
  Deployment,
  Job,
  Pod,
  ServiceAccount,
} from "../../src/kit/core/builtins.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { clusterjob, kubectl, startClusterjob } from "../support/cli.js";

const CRD = { name: "clusterjobs.cluster-batch.beer1.com" };
const OPERATOR = { name: "clusterjob", namespace: "clusterjob-system" };
const hello = () => parse(readFileSync("examples/hello.yaml", "utf8"));

function expectShortError({ code, stdout, stderr }, pattern) {
  expect(stderr).toMatch(pattern);
  expect(stderr.trimEnd().split("\n").length).toBeLessThanOrEqual(2);
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
}

describe("without a cluster", () => {
  test.each(["demo", "sandbox", "manifests", "install", "uninstall", "controller"])(
    "%s --help has an example",
    async (command) => {
      const { code, stdout } = await clusterjob([command, "--help"]);
      expect(code).toBe(0);
      expect(stdout).toContain(`Examples:\n  clusterjob ${command}`);
    },
  );

  test.each([
    ["instal", /Did you mean/],
    ["manifests -o xml", /yaml, json/],
    ["manifests --crds-only --image x", /cannot be used with/],
    ["manifests --crds-only --tolerate x", /cannot be used with/],
    ["install --tolerate example.com/a:NoSchedule", /only the taint's key/],
    ["sandbox --nodes two", /whole number/],
    ["sandbox --load-image missing.tar", /no such file/],
  ])("`%s` is a usage error", async (line, pattern) => {
    expect(await clusterjob(line.split(" "))).toMatchObject({ code: 2, stderr: expect.stringMatching(pattern) });
  });

  test("manifests prints the same objects as YAML and JSON, and warns of the default image", async () => {
    const yaml = await clusterjob(["manifests"]);
    const json = await clusterjob(["manifests", "-o", "json"]);
    const objects = parseAllDocuments(yaml.stdout, { version: "1.1" }).map((document) => document.toJS());
    expect(objects).toEqual(JSON.parse(json.stdout).items);
    expect(yaml.stderr).toContain("not published");
  });

  test("manifests gives the controller a toleration for each key", async () => {
    const { stdout } = await clusterjob("manifests -o json --tolerate example.com/a --tolerate b".split(" "));
    expect(JSON.parse(stdout).items.at(-1).spec.template.spec.tolerations).toEqual([
      { key: "example.com/a", operator: "Exists" },
      { key: "b", operator: "Exists" },
    ]);
  });

  test("no kubeconfig", async () => {
    expectShortError(await clusterjob(["install"]), /kubeconfig/i);
  });
});

// These tests take one cluster from empty to installed and back, so their order matters.
describe("with a cluster", () => {
  let sandbox;
  beforeAll(async () => {
    sandbox = await startSandbox({ nodes: 2, simulate: true });
  });
  afterAll(() => sandbox?.stop());

  const run = (...args) => clusterjob(args, { kubeconfig: sandbox.kubeconfig });
  const apply = (object) => kubectl(sandbox, ["apply", "-f", "-"], { input: JSON.stringify(object) });

  function editedKubeconfig(name, edit) {
    const config = parse(readFileSync(sandbox.kubeconfig, "utf8"));
    edit(config);
    const path = join(sandbox.directory, name);
    writeFileSync(path, stringify(config));
    return path;
  }

  test("an unreachable cluster", async () => {
    const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const address = `127.0.0.1:${server.address().port}`;
    const path = editedKubeconfig("unreachable", (config) => {
      config.clusters[0].cluster.server = `https://${address}`;
    });
    expectShortError(await run("--kubeconfig", path, "install"), new RegExp(`${address}.*\n.*--context`));
    expectShortError(await run("controller", "--kubeconfig", path), new RegExp(`${address}.*\n.*--context`));
  });

  test("bad credentials", async () => {
    const path = editedKubeconfig("expired", (config) => {
      config.users[0].user = { token: "expired" };
    });
    expectShortError(await run("install", "--kubeconfig", path), /Log in again/);
  });

  test("an unknown context", async () => {
    expectShortError(await run("install", "--context", "absent"), /absent/);
  });

  test("a missing CRD", async () => {
    expectShortError(await run("controller"), /clusterjobs.*\n.*clusterjob install/);
  });

  test("missing rights", async () => {
    const account = { name: "nobody", namespace: "default" };
    await sandbox.client.create(ServiceAccount, { metadata: account });
    const path = await sandbox.kubeconfigFor(account);
    expectShortError(await run("install", "--kubeconfig", path), /nobody.* cannot .*\n.*rights/);
    expectShortError(await run("controller", "--kubeconfig", path), /nobody.* cannot .*\n.*rights/);
  });

  test("client-side kubectl apply takes the manifests, and install can follow, twice", async () => {
    const { stdout } = await run("manifests", "--image", "example.com/operator:1");
    expect(await kubectl(sandbox, ["apply", "-f", "-"], { input: stdout })).toMatchObject({ code: 0, stderr: "" });
    const installed = async () => {
      expect(await run("install", "--image", "example.com/operator:2")).toMatchObject({ code: 0 });
      return sandbox.client.get(Deployment, OPERATOR);
    };
    const first = await installed();
    expect(first.spec.template.spec.containers[0].image).toBe("example.com/operator:2");
    expect((await installed()).metadata.generation).toBe(first.metadata.generation);
  });

  test("a template is stored as a Job would take it", async () => {
    const manifest = hello();
    const { jobTemplate } = manifest.spec;
    const metadata = { name: "task", labels: { a: "b" }, annotations: { c: "d" } };
    jobTemplate.metadata = metadata;
    jobTemplate.spec.template.metadata = { ...metadata, creationTimestamp: null };
    Object.assign(jobTemplate.spec.template.spec.containers[0], {
      env: ["1", "2"].map((value) => ({ name: "TWICE", value })),
      resources: { requests: { cpu: 0.5, memory: "16Mi" }, limits: { cpu: 1 } },
    });
    const args = ["create", "--dry-run=server", "-o", "json", "-f", "-"];
    const { stdout, stderr } = await kubectl(sandbox, args, { input: JSON.stringify(manifest) });
    expect(stderr).toBe("");
    jobTemplate.spec.template.metadata = metadata;
    expect(JSON.parse(stdout).spec.jobTemplate).toEqual(jobTemplate);
  });

  test.each([["lots"], [true], [{}], [[1]]])("the quantity %j is refused", async (cpu) => {
    const manifest = hello();
    manifest.spec.jobTemplate.spec.template.spec.containers[0].resources = { limits: { cpu } };
    expect(await apply(manifest)).toMatchObject({ code: 1, stderr: expect.stringContaining("limits.cpu") });
  });

  test("the controller starts a run with the installed rights, and stops on SIGTERM", async () => {
    sandbox.simulated.script("default", () => new Promise(() => {}));
    const { child, ended } = startClusterjob(["controller"], { kubeconfig: await sandbox.kubeconfigFor(OPERATOR) });
    onTestFinished(() => void child.kill("SIGKILL"));
    expect(await apply(hello())).toMatchObject({ code: 0 });
    await expect.poll(() => sandbox.simulated.executions.filter((e) => e.namespace === "default")).toHaveLength(2);
    child.kill("SIGTERM");
    expect(await ended).toMatchObject({ code: 0, stderr: expect.stringContaining("controller started") });
  });

  test("uninstall in mid-run leaves nothing held by a finalizer, and can be repeated", async () => {
    const { client } = sandbox;
    expectShortError(await run("uninstall", "--crds-only"), /Leave out --crds-only/);
    expect(await client.list(ClusterJob)).toHaveLength(1);

    expect(await run("uninstall", "--force")).toMatchObject({ code: 0 });
    expect(await client.find(CustomResourceDefinition, CRD)).toBeUndefined();
    expect(await client.find(ClusterRole, { name: OPERATOR.name })).toBeUndefined();
    expect(await client.find(Deployment, OPERATOR)).toBeUndefined();
    for (const child of [...(await client.list(Job)), ...(await client.list(Pod))]) {
      expect(String(child.metadata.finalizers)).not.toContain(ClusterJob.group);
    }
    expect(await run("uninstall")).toMatchObject({ code: 0 });
  });

  test("install right after uninstall serves the kind at once", async () => {
    expect(await run("install")).toMatchObject({ code: 0, stderr: expect.stringContaining("not published") });
    expect(await sandbox.client.list(ClusterJob)).toEqual([]);
  });
});
