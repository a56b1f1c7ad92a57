import { expect, test } from "vitest";
import { proxyFor } from "./proxy-choice.js";

test.for([
  ["https://api.example.test", "example.test", false],
  ["https://example.test", " other , EXAMPLE.test ", false],
  ["https://badexample.test", "example.test", true],
  ["https://example.test", ".example.test", true],
  ["https://api.example.test", "*.example.test", false],
  ["https://example.test", "example.test:443", false],
  ["https://example.test:6443", "example.test:443", true],
  ["https://example.test", "other,*", false],
  ["https://example.test.", ",", true],
  ["https://10.96.0.1", "10.96.0.0/12", false],
  ["https://10.112.0.1", "10.96.0.0/12", true],
  ["https://10.96.0.1", "10.96.0.1:443", false],
  ["https://10.96.0.1", "0.1,10.96.0.0/99,/", true],
  ["https://[fd00::1]", "fd00::/64", false],
  ["https://[fd00::1]", "fd00:0::1", false],
  ["https://[fd00::1]:6443", "[fd00::1]:6443", false],
  ["https://[fd00::1]:6443", "[fd00::1]:443", true],
  ["https://localhost", "", false],
  ["https://127.1.2.3", "", false],
  ["https://[::1]", "", false],
])("%s with NO_PROXY=%j is proxied: %s", ([url, NO_PROXY, proxied]) => {
  const proxy = proxyFor(new URL(url), undefined, { HTTPS_PROXY: "proxy.test:3128", NO_PROXY });
  expect(proxy?.href).toBe(proxied ? "http://proxy.test:3128/" : undefined);
});

test("a proxy that cannot be used is named, without its password", () => {
  expect(() => proxyFor(new URL("https://example.test"), undefined, { https_proxy: "ftp://me:secret@proxy" })).toThrow(
    /^HTTPS_PROXY is not an http, https or socks5 URL. Correct it.$/,
  );
});
