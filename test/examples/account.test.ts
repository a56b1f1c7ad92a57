import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { defineKind, Namespace, Secret } from "clusterjob/kit";
import { startTestCluster } from "clusterjob/testing";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { Account, operator } from "../../examples/operators/account/operator.js";
import { ClusterRoleBinding, RoleBinding } from "../../src/kit/core/builtins.js";

const namespace = "team-a";
const passwords = new Map();
const calls = [];
const down = new Set();

const directory = createServer(async (request, response) => {
  const key = request.url.replace("/accounts/", "");
  const body = await text(request);
  calls.push(key);
  if (down.has(key)) response.statusCode = 503;
  else if (request.method === "DELETE") response.statusCode = passwords.delete(key) ? 204 : 404;
  else if (body === "weak") response.statusCode = 422;
  else passwords.set(key, body);
  response.end();
});

let cluster;
let client;

beforeAll(async () => {
  await once(directory.listen(0, "127.0.0.1"), "listening");
  const config = { directoryUrl: `http://127.0.0.1:${directory.address().port}/accounts`, resyncSeconds: 2 };
  const crds = ["test/examples/database-v1.crd.yaml"];
  cluster = await startTestCluster({ operator, nodes: 0, config, crds, watchNamespaces: [namespace] });
  client = cluster.client;
});
afterAll(async () => {
  await cluster?.stop();
  directory.close().closeAllConnections();
});

const ref = (name) => ({ name, namespace });
const passwordOf = (name) => passwords.get(`${namespace}/${name}`);
const callsFor = (name) => calls.filter((key) => key === `${namespace}/${name}`).length;
const readyOf = async (name) => (await client.get(Account, ref(name))).status?.conditions[0];
const createAccount = (metadata) => client.create(Account, { metadata, spec: { secretName: metadata.name } });
const setPassword = (metadata, password) =>
  client.apply(Secret, { metadata, data: { password: btoa(password) } }, { fieldManager: "owner" });

async function start(expect, name) {
  await setPassword(ref(name), "first");
  await createAccount(ref(name));
  await expect.poll(() => readyOf(name)).toMatchObject({ status: "True" });
}

describe.concurrent("the Account example", () => {
  it("syncs the sample, counts its requests, and leaves the Secret as it is", async ({ expect }) => {
    const [secret, account] = parseAllDocuments(readFileSync("examples/operators/account/sample.yaml", "utf8"));
    const created = await client.create(Secret, secret.toJS());
    await client.create(Account, account.toJS());
    await expect.poll(() => readyOf("reports")).toMatchObject({ status: "True", reason: "Synced" });
    expect(passwordOf("reports")).toBe("change-this-password");
    const metrics = await cluster.metrics();
    expect(metrics).toMatch(/^account_directory_requests_total{method="PUT",code="200"} [1-9]/m);
    expect(metrics).toMatch(/^account_reconcile_duration_seconds_count{controller="account"} [1-9]/m);

    await client.delete(Account, ref("reports"));
    await expect.poll(() => client.find(Account, ref("reports"))).toBeUndefined();
    expect(passwordOf("reports")).toBeUndefined();
    expect(await client.get(Secret, created.metadata)).toEqual(created);
  });

  it("waits for its Secret, and keeps the password when the Secret goes", async ({ expect }) => {
    await createAccount(ref("early"));
    await expect.poll(() => readyOf("early")).toMatchObject({ status: "False", reason: "NoPassword" });
    await setPassword(ref("early"), "late");
    await expect.poll(() => passwordOf("early")).toBe("late");
    await client.delete(Secret, ref("early"));
    await expect.poll(() => readyOf("early")).toMatchObject({ status: "False", reason: "NoPassword" });
    expect(passwordOf("early")).toBe("late");
  });

  it("undoes a change in the directory", async ({ expect }) => {
    await start(expect, "edited");
    passwords.set(`${namespace}/edited`, "by hand");
    await expect.poll(() => passwordOf("edited")).toBe("first");
  });

  it("offers a refused password only once, and then follows the Secret", async ({ expect }) => {
    await Promise.all([start(expect, "refused"), start(expect, "clock")]);
    await setPassword(ref("refused"), "weak");
    const refused = { status: "False", message: "The directory refuses the password." };
    await expect.poll(() => readyOf("refused")).toMatchObject(refused);
    const nextResync = async (seen = callsFor("clock")) => expect.poll(() => callsFor("clock")).toBeGreaterThan(seen);
    await nextResync();
    const before = callsFor("refused");
    await nextResync();
    expect(callsFor("refused")).toBe(before);

    await setPassword(ref("refused"), "stronger");
    await expect.poll(() => readyOf("refused")).toMatchObject({ status: "True" });
    expect(passwordOf("refused")).toBe("stronger");
  });

  it("reports an outage, and is deleted only once the directory is back", async ({ expect }) => {
    await start(expect, "outage");
    down.add(`${namespace}/outage`);
    await expect.poll(() => readyOf("outage")).toMatchObject({ status: "False", reason: "NotSynced" });
    await client.delete(Account, ref("outage"));
    await expect.poll(() => cluster.errors).toContain("The directory answered DELETE with 503.");
    expect(await client.find(Account, ref("outage"))).toBeDefined();
    down.delete(`${namespace}/outage`);
    await expect.poll(() => client.find(Account, ref("outage"))).toBeUndefined();
    expect(passwordOf("outage")).toBeUndefined();
  });
});

it("has only Roles, and touches no other namespace", async () => {
  const bindings = async (kind) =>
    (await client.list(kind)).filter(({ subjects }) => subjects?.some(({ name }) => name === "account"));
  expect(await bindings(ClusterRoleBinding)).toEqual([]);
  const bound = new Set((await bindings(RoleBinding)).map(({ metadata }) => metadata.namespace));
  expect(bound).toEqual(new Set(["account-system", namespace]));

  const other = { name: "other", namespace: "team-b" };
  await client.create(Namespace, { metadata: { name: other.namespace } });
  await setPassword(other, "private");
  const created = await createAccount(other);
  await cluster.reconcileAll();
  expect(await client.get(Account, other)).toEqual(created);
  expect(calls).not.toContain("team-b/other");
  expect(cluster.writes.filter((write) => !write.includes(`/namespaces/${namespace}/`))).toEqual([]);
  expect(cluster.errors.filter((error) => !error.startsWith("The directory"))).toEqual([]);
});

describe("the test cluster", () => {
  it("serves somebody else's CRD from a file", async () => {
    const Database = defineKind({ group: "myapp.example.com", version: "v1", kind: "Database" });
    const { spec } = await client.create(Database, { metadata: { name: "a" }, spec: { engine: "mysql", replicas: 1 } });
    expect(spec.storage).toBe("1Gi");
  });

  it.for([
    [{}, "directoryUrl"],
    [{ directoryUrl: "http://127.0.0.1", resyncSecond: 1 }, 'Unrecognized key: "resyncSecond"'],
  ])("refuses the settings %j", async ([config, cause]) => {
    await expect(startTestCluster({ operator, config })).rejects.toThrow(cause);
  });
});
