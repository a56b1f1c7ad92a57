import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { issue, listen } from "../../../../test/support/gateway.js";
import { idTokenOf } from "./oidc.js";

/** A user with an expired token, whose provider listens for both HTTPS and plain HTTP and notes each refresh. */
async function setUp(context, { issuer = "https", endpoint = "https", redirect = false } = {}) {
  const authority = await issue("authority");
  const { key, cert } = await issue("provider", authority, ["127.0.0.1"]);
  const refreshes = [];
  function answer({ method, url, socket }, response) {
    if (method === "POST") refreshes.push(url);
    if (redirect && socket.encrypted) response.writeHead(302, { Location: urls.http + url });
    response.end(JSON.stringify({ token_endpoint: `${urls[endpoint]}/token`, id_token: "fresh" }));
  }
  const urls = {
    http: `http://127.0.0.1:${await listen(http.createServer(answer), context)}`,
    https: `https://127.0.0.1:${await listen(https.createServer({ key, cert }, answer), context)}`,
  };
  const config = {
    "idp-issuer-url": urls[issuer],
    "idp-certificate-authority-data": btoa(authority.cert),
    "client-id": "cli",
    "refresh-token": "secret",
  };
  const directory = mkdtempSync(join(tmpdir(), "oidc-"));
  context.onTestFinished(() => rmSync(directory, { recursive: true }));
  const file = join(directory, "config");
  writeFileSync(file, JSON.stringify({ users: [{ name: "u", user: { "auth-provider": { name: "oidc", config } } }] }));
  return { user: { file, name: "u" }, refreshes };
}

test.for([{ issuer: "http" }, { endpoint: "http" }, { redirect: true }])(
  "a refresh that would rely on plain HTTP is refused: %j",
  async (provider, context) => {
    const { user, refreshes } = await setUp(context, provider);
    await expect(idTokenOf(user)).rejects.toThrow("not an https:// URL");
    expect(refreshes).toEqual([]);
  },
);

test("the refresh token is not spent while the kubeconfig is locked", async (context) => {
  const { user, refreshes } = await setUp(context);
  writeFileSync(`${user.file}.lock`, "");
  await expect(idTokenOf(user)).rejects.toThrow("config.lock");
  expect(refreshes).toEqual([]);
  rmSync(`${user.file}.lock`);
  expect(await idTokenOf(user)).toBe("fresh");
});
