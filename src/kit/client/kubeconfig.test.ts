import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { afterAll, afterEach, beforeEach, expect, test, vi } from "vitest";
import { findConnection } from "./kubeconfig.js";

const directory = mkdtempSync(join(tmpdir(), "kubeconfig-"));
afterAll(() => rmSync(directory, { recursive: true }));
beforeEach(() => vi.stubEnv("KUBERNETES_SERVICE_HOST", ""));
afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

function write(name, content) {
  const path = join(directory, name);
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content), { mode: 0o700 });
  return path;
}

const config = (name, user = {}, server = "https://127.0.0.1:1") => ({
  clusters: [{ name, cluster: { server } }],
  users: [{ name, user }],
  contexts: [{ name, context: { cluster: name, user: name } }],
  "current-context": name,
});
const credentialsOf = (...args) => findConnection({ kubeconfig: write("config", config("a", ...args)) }).credentials;

test("merges a KUBECONFIG list so that the first file wins, skipping missing and empty files", () => {
  const files = [
    join(directory, "missing"),
    write("empty", ""),
    write("first", config("a")),
    write("second", config("a", {}, "https://127.0.0.1:2")),
    write("third", config("b", {}, "https://127.0.0.1:3")),
  ];
  vi.stubEnv("KUBECONFIG", files.join(delimiter));
  expect(findConnection({})).toMatchObject({ context: "a", server: "https://127.0.0.1:1", namespace: "default" });
  expect(findConnection({ context: "b" }).server).toBe("https://127.0.0.1:3");
});

test("says what is wrong with a kubeconfig", () => {
  vi.stubEnv("KUBECONFIG", join(directory, "missing"));
  expect(() => findConnection({})).toThrow("There is no kubeconfig");
  expect(() => findConnection({ kubeconfig: write("broken", "a: [") })).toThrow("Cannot read the kubeconfig");
  expect(() => findConnection({ kubeconfig: write("ok", config("a")), context: "b" })).toThrow('no context "b"');
  expect(() => credentialsOf({}, "ftp://localhost")).toThrow("not an https:// URL");
  expect(() => findConnection({ kubeconfig: write("text", "words") })).toThrow("it is not a YAML mapping");
  expect(() => credentialsOf({ "as-groups": "viewers" })).toThrow(/users\.0\.user\.as-groups: .*expected array/);
});

test("picks up a rotated token file in time, or at once when told, and keeps its connections", async () => {
  vi.useFakeTimers();
  write("token", "first\n");
  const credentials = credentialsOf({ tokenFile: "token" });
  const { agent } = await credentials.current();
  write("token", "second\n");
  expect((await credentials.current()).headers.Authorization).toBe("Bearer first");
  vi.advanceTimersByTime(90_000);
  expect((await credentials.current()).headers.Authorization).toBe("Bearer second");
  write("token", "third\n");
  credentials.forget();
  expect((await credentials.current()).headers.Authorization).toBe("Bearer third");
  expect((await credentials.current()).agent).toBe(agent);
});

test("runs an exec plugin that lies beside the kubeconfig, and reports its failure", async () => {
  const exec = { command: "./plugin" };
  write("plugin", `#!/bin/sh\necho '{"status":{"token":"from-plugin"}}'`);
  expect((await credentialsOf({ exec }).current()).headers.Authorization).toBe("Bearer from-plugin");
  write("plugin", "#!/bin/sh\nexit 1");
  await expect(credentialsOf({ exec }).current()).rejects.toThrow(
    /Cannot get credentials: .*plugin ended with exit code 1/,
  );
});

test("sends no token over plain HTTP", async () => {
  expect((await credentialsOf({ token: "secret" }, "http://127.0.0.1:1").current()).headers).toEqual({});
});

test("runs a plugin again only when its credential has expired", async () => {
  vi.useFakeTimers({ now: Date.parse("2030-01-01T00:00:00Z"), toFake: ["Date"] });
  const answer = (token) => `#!/bin/sh\necho 'status: {token: ${token}, expirationTimestamp: 2030-01-01T01:00:00Z}'`;
  write("expiring", answer("first"));
  const credentials = credentialsOf({ exec: { command: "./expiring" } });
  await credentials.current();
  write("expiring", answer("second"));
  vi.setSystemTime("2030-01-01T00:59:59Z");
  expect((await credentials.current()).headers.Authorization).toBe("Bearer first");
  vi.setSystemTime("2030-01-01T01:00:00Z");
  expect((await credentials.current()).headers.Authorization).toBe("Bearer second");
});

test.for([
  [{ name: "gcp" }, /auth-provider "gcp" is not supported.*credential plugin/],
  [{ name: "oidc", config: { "id-token": "opaque" } }, /not a JSON Web Token/],
  [{ name: "oidc", config: { "id-token": `a.${btoa('{"exp":1}')}.c` } }, /has expired, and a refresh needs/],
])("explains the auth-provider %j", async ([provider, message]) => {
  await expect(credentialsOf({ "auth-provider": provider }).current()).rejects.toThrow(message);
});

test("takes numbers and booleans for text, and token-file for tokenFile", async () => {
  write("echo", `#!/bin/sh\necho "status: {token: $1-$VERBOSE}"`);
  const exec = { command: "./echo", args: [8000], env: [{ name: "VERBOSE", value: true }] };
  expect((await credentialsOf({ exec }).current()).headers.Authorization).toBe("Bearer 8000-true");
  const { headers } = await credentialsOf({ "token-file": write("token", "filed\n") }).current();
  expect(headers.Authorization).toBe("Bearer filed");
});

test.for([undefined, "inClusterContext"])("a pod can use a `kubectl proxy` sidecar, with the context %s", (context) => {
  vi.stubEnv("KUBECONFIG", join(directory, "missing"));
  vi.stubEnv("KUBERNETES_SERVICE_HOST", "127.0.0.1");
  vi.stubEnv("KUBERNETES_SERVICE_PORT", "8001");
  expect(findConnection({ context }).server).toBe("http://127.0.0.1:8001");
});
