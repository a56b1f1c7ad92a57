// Each case gives kubectl and our program the same files and environment, and compares what the servers saw.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, it } from "vitest";
import { parse, stringify } from "yaml";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { findConnection } from "../../src/kit/client/kubeconfig.js";
import { Lease } from "../../src/kit/core/builtins.js";
import { programPath, start } from "../support/cli.js";
import { useCluster } from "../support/cluster.js";
import { describeUnless } from "../support/describe-unless.js";
import { issue, listen, startGateway, startProxies } from "../support/gateway.js";

// The programs get their own /etc/hosts and no DNS, so that no made-up name is looked up outside. NAME is in that file,
// and only the proxies know HIDDEN.
const NAME = "api.cluster.test";
const HIDDEN = "hidden.cluster.test";
const ISOLATE = `set -e; cd "$HOME"
mount --bind hosts /etc/hosts; mount --bind nsswitch.conf /etc/nsswitch.conf; mount -t tmpfs none /var/run
mkdir -p /var/run/secrets/kubernetes.io; ln -s "$HOME/pod" /var/run/secrets/kubernetes.io/serviceaccount
exec "$@"`;
// Unlike a loopback address this one is proxied. Without a proxy it means this machine.
const ADDRESS = "0.0.0.0";

const canIsolate = spawnSync("unshare", ["-rm", "mount", "--bind", "/etc/hosts", "/etc/nsswitch.conf"]).status === 0;

const jwt = (exp) => `e30.${Buffer.from(JSON.stringify({ exp })).toString("base64url")}.c2ln`;

describeUnless(canIsolate ? undefined : "this user cannot make a mount namespace", "beside kubectl", () => {
  const cluster = useCluster({ controller: false });
  let root;
  let intermediate;
  let stranger;
  let tls;
  let upstream;
  beforeAll(async () => {
    root = await issue("root");
    stranger = await issue("stranger");
    intermediate = await issue("intermediate", root);
    const leaf = await issue("gateway", intermediate, [NAME, HIDDEN, ADDRESS, "127.0.0.1", "127.0.0.2"]);
    tls = { key: leaf.key, cert: leaf.cert + intermediate.cert };
    upstream = findConnection({ kubeconfig: cluster.sandbox.kubeconfig });
  });
  afterAll(() => upstream?.credentials.close());

  /** Fresh servers and a home folder for one program. `describeCase` gets the proxies' addresses, and gives the case. */
  async function prepare(context, describeCase) {
    let given;
    const proxies = await startProxies(context, tls, (port) => given.portFor?.(port) ?? gateway.port);
    given = await describeCase(proxies);
    const { host = NAME, scheme = "https://", suffix = "", user = { token: "secret" }, pod } = given;
    const gateway = await startGateway(context, upstream, scheme === "https://" && tls, given.intercept);
    const server = `${scheme}${host}:${gateway.port}${suffix}`;
    const kubeconfig = {
      apiVersion: "v1",
      kind: "Config",
      clusters: [
        {
          name: "c",
          cluster: { server, ...(given.trust ?? { "certificate-authority": "../root.crt" }), ...given.cluster },
        },
      ],
      users: [{ name: "u", user }],
      contexts: [{ name: "x", context: { cluster: "c", user: "u", ...given.context } }, ...(given.moreContexts ?? [])],
      "current-context": "x",
    };
    const home = mkdtempSync(join(cluster.sandbox.directory, "home-"));
    const files = {
      hosts: `127.0.0.1 localhost ${NAME}\n`,
      "nsswitch.conf": "hosts: files\n",
      "root.crt": root.cert,
      ...(pod && { "pod/token": "pod-token", "pod/ca.crt": intermediate.cert, "pod/namespace": "kube-public" }),
      ...(pod !== "only" && { ".kube/config": (given.encode ?? String)(stringify(kubeconfig, { version: "1.1" })) }),
      ...given.files,
    };
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(home, name)), { recursive: true });
      writeFileSync(join(home, name), content, { mode: 0o700 });
    }
    const inherited = Object.keys(process.env).filter((name) => /_proxy$|^SSL_CERT|^KUBE|^POD_|_CA_CERTS/i.test(name));
    const env = {
      ...Object.fromEntries(inherited.map((name) => [name, undefined])),
      HOME: home,
      ...(pod && { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: String(gateway.port) }),
      ...given.env,
    };
    const run = (...command) => start("unshare", ["-rm", "sh", "-c", ISOLATE, "sh", ...command], "", env);
    return {
      home,
      requests: gateway.requests,
      routes: proxies.routes,
      kubectl: (...args) => run(cluster.sandbox.kubectl, ...args),
      clusterjob: (...args) => run(process.execPath, programPath(), ...args),
    };
  }

  /** Has both programs list runs. Gives what each printed, and what the servers saw of it. */
  async function listWithBoth(context, describeCase) {
    const results = [];
    for (const [program, ...args] of [
      ["kubectl", "get", "clusterjobs"],
      ["clusterjob", "status"],
    ]) {
      const scene = await prepare(context, describeCase);
      const { code, stderr } = await scene[program](...args).ended;
      const lists = scene.requests.filter(({ url }) => /\/clusterjobs\b/.test(url));
      const headers = Object.entries(lists[0]?.headers ?? {}).filter(([name]) =>
        /^(authorization|impersonate|accept-encoding)/.test(name),
      );
      const seen = {
        connected: code === 0,
        routes: [...scene.routes].sort(),
        tries: lists.length,
        namespace: lists[0]?.url.match(/^\/apis\/.*\/namespaces\/([^/]+)/)?.[1],
        ...Object.fromEntries(headers),
      };
      results.push({ ...scene, stderr, seen });
    }
    const [theirs, ours] = results;
    context.expect(ours.seen, `${theirs.stderr}\n${ours.stderr}`).toEqual(theirs.seen);
    return { theirs, ours };
  }

  const compare = (cases) =>
    it.for(cases)("%s", async ([, describeCase, expected = {}], context) => {
      const { ours } = await listWithBoth(context, describeCase);
      context.expect(ours.seen, ours.stderr).toMatchObject({ connected: true, routes: [], ...expected });
    });
  const trusting = ({ cert }) => ({ "certificate-authority-data": btoa(cert) });
  const tunnelTo = (host) => ({ routes: [`CONNECT ${host}`] });
  const REFUSED = { connected: false, tries: 0 };

  describe.concurrent("trust", () => {
    compare([
      ["an intermediate authority", () => ({ trust: trusting(intermediate) })],
      ["SSL_CERT_FILE", () => ({ trust: {}, env: { SSL_CERT_FILE: "root.crt" } })],
      [
        "SSL_CERT_DIR",
        () => ({ trust: {}, files: { "trusted/any-name": root.cert }, env: { SSL_CERT_DIR: "missing:trusted" } }),
      ],
      ["an authority that the system does not know", () => ({ trust: {} }), REFUSED],
      [
        "the kubeconfig's authority, and not the system's",
        () => ({ trust: trusting(stranger), env: { SSL_CERT_FILE: "root.crt" } }),
        REFUSED,
      ],
      ["tls-server-name", () => ({ host: "localhost", cluster: { "tls-server-name": NAME } })],
      ["a tls-server-name that the certificate lacks", () => ({ cluster: { "tls-server-name": "10.0.0.1" } }), REFUSED],
      ...["yes", "no"].map((word) => [
        `insecure-skip-tls-verify: ${word}`,
        () => ({ trust: { "insecure-skip-tls-verify": "WORD" }, encode: (yaml) => yaml.replace("WORD", word) }),
        word === "no" ? REFUSED : {},
      ]),
    ]);
  });

  describe.concurrent("routes", () => {
    compare([
      ["HTTPS_PROXY", ({ http }) => ({ host: HIDDEN, env: { HTTPS_PROXY: `http://${http}` } }), tunnelTo(HIDDEN)],
      [
        "https_proxy with a password and no scheme",
        ({ http }) => ({ env: { https_proxy: `me:p%40ss@${http}` } }),
        tunnelTo(`${NAME} as me:p@ss`),
      ],
      [
        "upper case before lower",
        ({ http, socks }) => ({
          env: { HTTPS_PROXY: http, https_proxy: `socks5://${socks}`, NO_PROXY: "other", no_proxy: "*" },
        }),
        tunnelTo(NAME),
      ],
      ["neither ALL_PROXY nor HTTP_PROXY for HTTPS", ({ http }) => ({ env: { ALL_PROXY: http, HTTP_PROXY: http } })],
      [
        "NO_PROXY with a parent domain",
        ({ http }) => ({ env: { HTTPS_PROXY: http, NO_PROXY: "other, cluster.test" } }),
      ],
      ["no proxy for loopback", ({ http }) => ({ host: "127.0.0.1", env: { HTTPS_PROXY: http } })],
      [
        "HTTP_PROXY",
        ({ http }) => ({ scheme: "http://", host: HIDDEN, env: { HTTP_PROXY: http } }),
        { routes: [`GET ${HIDDEN}`] },
      ],
      [
        "proxy-url, whatever the environment says",
        ({ http, socks }) => ({
          host: "127.0.0.2",
          cluster: { "proxy-url": `http://${http}` },
          env: { HTTPS_PROXY: `socks5://${socks}`, NO_PROXY: "*" },
        }),
        tunnelTo("127.0.0.2"),
      ],
      [
        "the certificate is checked in a tunnel",
        ({ http }) => ({ host: "127.0.0.3", cluster: { "proxy-url": `http://${http}` } }),
        { ...REFUSED, ...tunnelTo("127.0.0.3") },
      ],
      [
        "an HTTPS proxy",
        ({ https }) => ({ host: HIDDEN, cluster: { "proxy-url": `https://${https}` } }),
        tunnelTo(HIDDEN),
      ],
      [
        "a SOCKS proxy resolves the name",
        ({ socks }) => ({ host: HIDDEN, cluster: { "proxy-url": `socks5://${socks}` } }),
        { routes: [`SOCKS ${HIDDEN}`] },
      ],
    ]);

    it("a proxy's refusal is not taken for the server's", async (context) => {
      const { ours } = await listWithBoth(context, ({ http }) => ({ env: { HTTPS_PROXY: http }, portFor: () => 0 }));
      context.expect(ours.stderr).toMatch(/No answer from .* the proxy 127.0.0.1:\d+ opened no tunnel: HTTP 404/);
    });
  });

  describe.concurrent("kubeconfigs", () => {
    const apiVersion = "client.authentication.k8s.io/v1";
    const utf16 = (yaml) => Buffer.from(`\ufeff${yaml}`, "utf16le");
    const impersonation = {
      as: "zoë",
      "as-uid": "7",
      "as-groups": ["a", "b"],
      "as-user-extra": { "example.test/scope": ["view"] },
    };
    compare([
      [
        "another context has no cluster",
        () => ({ moreContexts: [{ name: "other", context: { cluster: "", user: "" } }] }),
      ],
      ["UTF-16", () => ({ encode: utf16 })],
      ["UTF-16, big-endian", () => ({ encode: (yaml) => utf16(yaml).swap16() })],
      [
        "a repeated key, and a second document",
        () => ({ encode: (yaml) => `current-context: old\n${yaml}---\nkind: Other\n` }),
      ],
      [
        "a name that looks like a date",
        () => ({ context: { namespace: "DATE" }, encode: (yaml) => yaml.replace("DATE", "2024-01-02") }),
        { namespace: "2024-01-02" },
      ],
      ["a server without a scheme", () => ({ scheme: "" })],
      ["a server with a final slash", () => ({ suffix: "/" }), { namespace: "default" }],
      ["a missing user, over plain HTTP", () => ({ scheme: "http://", context: { user: "gone" } })],
      [
        "a token file before a token",
        () => ({ user: { token: "old", tokenFile: "token" }, files: { ".kube/token": "new\n" } }),
        { authorization: "Bearer new" },
      ],
      [
        "a token, if the token file is missing",
        () => ({ user: { token: "old", tokenFile: "token" } }),
        { authorization: "Bearer old" },
      ],
      ["a password", () => ({ user: { username: "me", password: "pä:ss" } }), { authorization: "Basic bWU6cMOkOnNz" }],
      ["impersonation", () => ({ user: { token: "secret", ...impersonation } }), { "impersonate-group": "a, b" }],
      [
        "impersonation over plain HTTP",
        () => ({ scheme: "http://", user: { token: "secret", as: "guest" } }),
        { "impersonate-user": "guest" },
      ],
      [
        "a plugin that prints YAML",
        () => ({
          user: { exec: { apiVersion, command: "./plugin", interactiveMode: "Never", args: null, env: null } },
          files: {
            ".kube/plugin": `#!/bin/sh\necho '${stringify({ apiVersion, kind: "ExecCredential", status: { token: "issued" } })}'`,
          },
        }),
        { authorization: "Bearer issued" },
      ],
    ]);

    it.for(["header", "form"])(
      "an OIDC token is refreshed and saved, with the secret in the %s",
      async (place, context) => {
        const fresh = jwt(4_000_000_000);
        let refreshes = 0;
        const port = await listen(
          createServer(tls, async (request, response) => {
            const answer = (code, body) =>
              response.writeHead(code, { "Content-Type": "application/json" }).end(JSON.stringify(body));
            if (request.method === "GET") return answer(200, { token_endpoint: `https://${HIDDEN}:${port}/token` });
            const form = new URLSearchParams(await text(request));
            const known =
              place === "form"
                ? form.get("client_secret") === "s"
                : request.headers.authorization === `Basic ${btoa("cli:s")}`;
            if (!known || form.get("refresh_token") !== "first") return answer(401, { error: "invalid_client" });
            refreshes++;
            answer(200, { access_token: "unused", id_token: fresh, refresh_token: "second" });
          }),
          context,
        );
        const config = {
          "idp-issuer-url": `https://${HIDDEN}:${port}/`,
          "idp-certificate-authority-data": btoa(intermediate.cert),
          "client-id": "cli",
          "client-secret": "s",
          "id-token": jwt(1),
          "refresh-token": "first",
        };
        const { theirs, ours } = await listWithBoth(context, ({ http }) => ({
          user: { "auth-provider": { name: "oidc", config } },
          env: { HTTPS_PROXY: http, NO_PROXY: NAME },
          portFor: () => port,
          cluster: { "insecure-skip-tls-verify": "WORD" },
          encode: (yaml) => yaml.replace("WORD", "no"),
        }));
        context
          .expect(ours.seen)
          .toMatchObject({ connected: true, authorization: `Bearer ${fresh}`, ...tunnelTo(HIDDEN) });
        const savedBy = ({ home }) => parse(readFileSync(join(home, ".kube/config"), "utf8")).users;
        context.expect(savedBy(ours)).toEqual(savedBy(theirs));
        context.expect((await ours.kubectl("get", "clusterjobs").ended).code).toBe(0);
        context.expect((await theirs.clusterjob("status").ended).code).toBe(0);
        context.expect(refreshes).toBe(2);
      },
    );
  });

  describe.concurrent("requests", () => {
    const refusing = (code, headers, times) => () => {
      let left = times;
      return {
        intercept: ({ url }, response) =>
          /\/clusterjobs\b/.test(url) && left-- > 0 && response.writeHead(code, headers).end(),
      };
    };
    compare([
      ["a 429 without Retry-After", refusing(429, {}, 1), { connected: false, tries: 1 }],
      ["a 503 without Retry-After", refusing(503, {}, 1), { connected: false, tries: 1 }],
      ["a 503 with Retry-After", refusing(503, { "Retry-After": "0" }, 2), { tries: 3 }],
      ["a 429 with Retry-After, for ever", refusing(429, { "Retry-After": "0" }, 99), { connected: false, tries: 11 }],
      ["disable-compression", () => ({ cluster: { "disable-compression": true } })],
      ["large headers", () => ({ intercept: (_, response) => response.setHeader("Set-Cookie", "a".repeat(40_000)) })],
    ]);

    it("each warning is printed once, and cannot steer the terminal", async (context) => {
      const warnings = ['299 - "use \\"v2\\", café"', '199 cache "stale"', '299 - "left\u202eright"'];
      const intercept = (_, response) =>
        response.setHeader(
          "Warning",
          warnings.map((line) => Buffer.from(line).toString("latin1")),
        );
      const { theirs, ours } = await listWithBoth(context, () => ({ intercept }));
      context.expect(theirs.stderr).toContain('Warning: use "v2", café\n');
      context
        .expect(ours.stderr.match(/^warning: .*/gm))
        .toEqual(['warning: use "v2", café', "warning: left\ufffdright"]);
    });

    it("writes bear the program's name, and a large list comes compressed", async (context) => {
      const { namespace } = await cluster.fleet(1);
      const { clusterjob, requests } = await prepare(context, () => ({ context: { namespace } }));
      const args = [
        "run",
        "large",
        "--image=busybox",
        "--detach",
        "--",
        "echo",
        "a".repeat(70_000),
        "b".repeat(70_000),
      ];
      const { code, stderr } = await clusterjob(...args).ended;
      context.expect(code, stderr).toBe(0);
      const { metadata } = await cluster.sandbox.client.get(ClusterJob, { name: "large", namespace });
      context.expect(metadata.managedFields[0].manager).toBe("clusterjob");
      context.expect((await clusterjob("status").ended).stdout).toContain("large");
      context
        .expect(requests.findLast(({ url }) => /\/clusterjobs\b/.test(url)).replyHeaders["content-encoding"])
        .toBe("gzip");
      await cluster.sandbox.client.delete(ClusterJob, metadata);
    });
  });

  describe.concurrent("in a pod", () => {
    const POD = { authorization: "Bearer pod-token", namespace: "kube-public" };
    compare([
      ["the service account, with an intermediate authority", () => ({ pod: "only" }), POD],
      ["POD_NAMESPACE", () => ({ pod: "only", env: { POD_NAMESPACE: "other" } }), { namespace: "other" }],
      ["an empty kubeconfig", () => ({ pod: true, encode: () => "" }), POD],
      ["a kubeconfig without a namespace", () => ({ pod: true }), { ...POD, authorization: "Bearer secret" }],
      [
        "HTTPS_PROXY",
        ({ http }) => ({ pod: "only", host: ADDRESS, env: { HTTPS_PROXY: http } }),
        { ...POD, ...tunnelTo(ADDRESS) },
      ],
      [
        "NO_PROXY with a range",
        ({ http }) => ({ pod: "only", host: ADDRESS, env: { HTTPS_PROXY: http, NO_PROXY: ".svc,0.0.0.0/12" } }),
        POD,
      ],
    ]);
  });

  it("the controller works through a proxy, takes up a rotated token, and logs a warning once", async (context) => {
    const { expect } = context;
    let valid = "pod-token";
    const { home, requests, routes, clusterjob, kubectl } = await prepare(context, ({ http }) => ({
      pod: "only",
      host: HIDDEN,
      env: { HTTPS_PROXY: http },
      intercept({ headers }, response) {
        response.setHeader("Warning", '299 - "deprecated"');
        if (headers.authorization !== `Bearer ${valid}`) response.writeHead(401).end();
      },
    }));
    const controller = clusterjob("controller");
    context.onTestFinished(() => void controller.child.kill("SIGKILL"));
    await expect.poll(() => controller.output.stderr).toContain("controller started");
    const lease = await cluster.sandbox.client.get(Lease, { name: "clusterjob", namespace: "kube-public" });
    expect(lease.metadata.managedFields[0].manager).toBe("clusterjob");

    writeFileSync(join(home, "pod/token"), "rotated");
    valid = "rotated";
    const run = await (await cluster.fleet(2)).submit();
    expect((await run.ended()).phase).toBe("Completed");
    expect(new Set(requests.map(({ socket }) => socket)).size).toBeLessThan(requests.length);
    expect((await kubectl("get", "clusterjobs").ended).code).toBe(0);
    expect([...routes]).toEqual([`CONNECT ${HIDDEN}`]);
    controller.child.kill("SIGTERM");
    const { code, stderr } = await controller.ended;
    expect(code).toBe(0);
    expect(stderr.match(/"warning":"deprecated"/g)).toHaveLength(1);
  });
});
