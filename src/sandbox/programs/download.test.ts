import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { createAuthority } from "../host/certificates.js";
import { downloadText } from "./download.js";

// Unlike a loopback address this is proxied, and unlike a name it needs no DNS. Without a proxy it means this machine.
const HOST = "0.0.0.0";

test("a download follows redirects through HTTPS_PROXY, and trusts SSL_CERT_FILE", async () => {
  const authority = await createAuthority();
  const { certificate: cert, key } = await authority.issue("CN=mirror", [HOST]);
  const mirror = createSecureServer({ cert, key }, ({ url }, response) =>
    url === "/moved"
      ? response.end("v1.2.3\n")
      : response.writeHead(302, { Location: url === "/loop" ? url : "/moved" }).end(),
  );
  const tunnels = [];
  const proxy = createServer().on("connect", ({ url }, socket) => {
    tunnels.push(url);
    const onward = connect(mirror.address().port, "127.0.0.1").on("error", () => {});
    socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(onward).pipe(socket);
  });
  for (const server of [mirror, proxy]) await once(server.listen(0, "127.0.0.1"), "listening");
  const folder = mkdtempSync(join(tmpdir(), "download-"));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    for (const server of [mirror, proxy]) server.close();
    rmSync(folder, { recursive: true });
  });
  writeFileSync(join(folder, "ca.crt"), authority.certificate);
  vi.stubEnv("SSL_CERT_FILE", join(folder, "ca.crt"));
  vi.stubEnv("HTTPS_PROXY", `http://127.0.0.1:${proxy.address().port}`);
  vi.stubEnv("NO_PROXY", "other.test");

  const address = `${HOST}:${mirror.address().port}`;
  expect(await downloadText(`https://${address}/stable.txt`)).toBe("v1.2.3");
  expect(tunnels).toEqual([address, address]);
  await expect(downloadText(`https://${address}/loop`)).rejects.toThrow("too many redirects");
});
