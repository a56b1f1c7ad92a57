import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { beforeAll, describe, it } from "vitest";
import { parse } from "yaml";
import { clusterjob, kubectl } from "../support/cli.js";
import { useCluster } from "../support/cluster.js";

const apiVersion = "client.authentication.k8s.io/v1";

describe.concurrent("the program with a kubeconfig", () => {
  const cluster = useCluster();
  let fleet;
  let admin;
  beforeAll(async () => {
    admin = parse(readFileSync(cluster.sandbox.kubeconfig, "utf8"));
    fleet = await cluster.fleet(3);
    await (await fleet.submit()).ended();
  });

  const logs = (kubeconfig) => clusterjob(["logs", "run", "-n", fleet.namespace], { kubeconfig });
  const pem = (field) => atob(admin.users[0].user[`client-${field}-data`]);
  const withUser = (user) => ({ ...admin, users: [{ name: "sandbox", user }] });
  const plugin = (more = {}) =>
    withUser({ exec: { apiVersion, command: "./plugin", interactiveMode: "IfAvailable", ...more } });
  const answer = (status) => `printf %s '${JSON.stringify({ apiVersion, kind: "ExecCredential", status })}'`;

  /** Writes the files into a new directory, and gives the path of a name there. */
  function write(files) {
    const directory = mkdtempSync(join(cluster.sandbox.directory, "user-"));
    for (const [name, content] of Object.entries(files)) {
      writeFileSync(join(directory, name), typeof content === "string" ? content : JSON.stringify(content), {
        mode: 0o700,
      });
    }
    return (name) => join(directory, name);
  }

  it("reads client certificates from files beside it, and says once that simulated nodes have no logs", async ({
    expect,
  }) => {
    const path = write({
      config: withUser({ "client-certificate": "crt", "client-key": "key" }),
      crt: pem("certificate"),
      key: pem("key"),
    });
    const stderr = expect.stringMatching(/^No log from [^\n]*: simulated nodes[^\n]*\n$/);
    expect(await logs(path("config"))).toEqual({ code: 0, stdout: "", stderr });
  });

  it("merges a KUBECONFIG list", async ({ expect }) => {
    const { users, ...rest } = admin;
    const path = write({ first: rest, second: { users, "current-context": "other" } });
    expect((await logs(["first", "missing", "second"].map(path).join(delimiter))).code).toBe(0);
  });

  it("runs a plugin once, tells it what kubectl tells it, and lets it speak to the user", async ({ expect }) => {
    const { token } = parse(readFileSync(cluster.controllerKubeconfig, "utf8")).users[0].user;
    const config = structuredClone(
      plugin({ provideClusterInfo: true, args: ["in"], env: [{ name: "VERB", value: "Signing" }] }),
    );
    config.clusters[0].cluster.extensions = [
      { name: "client.authentication.k8s.io/exec", extension: { audience: "a" } },
    ];
    const path = write({
      config,
      plugin: `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "$0.calls"\necho "$VERB $1" >&2\n${answer({ token })}`,
    });
    const calls = () =>
      readFileSync(path("plugin.calls"), "utf8")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
    expect((await logs(path("config"))).stderr).toMatch(/^Signing in\nNo log from/);
    expect(calls()).toHaveLength(1);
    expect((await kubectl(cluster.sandbox, ["--kubeconfig", path("config"), "get", "nodes"])).code).toBe(0);
    expect(calls()[0]).toEqual(calls()[1]);
  });

  it("takes a certificate from a plugin", async ({ expect }) => {
    const status = { clientCertificateData: pem("certificate"), clientKeyData: pem("key") };
    expect((await logs(write({ config: plugin(), plugin: `#!/bin/sh\n${answer(status)}` })("config"))).code).toBe(0);
  });

  it.for([
    ["fails", { plugin: "#!/bin/sh\necho session expired >&2; exit 3" }, /^session expired\nerror: .*exit code 3/],
    ["prints something else", { plugin: "#!/bin/sh\necho secret" }, /printed no ExecCredential/],
    ["is missing", {}, /ENOENT. Install the plugin\./],
  ])("explains a plugin that %s", async ([, files, message], { expect }) => {
    const path = write({ config: plugin({ installHint: "Install the \x1b[1mplugin." }), ...files });
    expect(await logs(path("config"))).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  });

  it("has the rights of the user and groups that it impersonates", async ({ expect }) => {
    const as = (fields) => write({ config: withUser({ ...admin.users[0].user, ...fields }) })("config");
    expect(await logs(as({ as: "guest" }))).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/User "guest" cannot get/),
    });
    expect((await logs(as({ as: "guest", "as-groups": ["system:masters"] }))).code).toBe(0);
    expect((await logs(as({ "as-groups": ["viewers"] }))).code).toBe(2);
  });
});
