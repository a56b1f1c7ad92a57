import { BlockList, isIP } from "node:net";
import { UserError } from "../../core/errors.js";

const NEVER_PROXIED = ["127.0.0.0/8", "::1"];

/**
 * The proxy for `url`: the `configured` one, else the one that a Go program such as kubectl takes from the environment.
 * Go's rules are not those of curl or of npm's libraries: upper case wins, ALL_PROXY means nothing, loopback is never
 * proxied, and NO_PROXY takes address ranges, which is how most clusters exempt their API server.
 */
export function proxyFor(url: URL, configured?: string, env = process.env): URL | undefined {
  const variable = (name: string) => env[name] || env[name.toLowerCase()] || "";
  const name = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const address = configured || variable(name);
  if (!address) return undefined;
  const exemptions = [...NEVER_PROXIED, ...variable("NO_PROXY").toLowerCase().split(",")];
  const isExempt = url.hostname === "localhost" || exemptions.some((entry) => covers(entry.trim(), url));
  if (!configured && isExempt) return undefined;
  const proxy = address.includes("://") ? address : `http://${address}`;
  if (/^(https?|socks5h?):/i.test(proxy) && URL.canParse(proxy)) return new URL(proxy);
  // The address is left out, since it may hold a password.
  throw new UserError(
    `${configured ? "The kubeconfig's proxy-url" : name} is not an http, https or socks5 URL. Correct it.`,
  );
}

/** An IPv6 address comes without its brackets. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, "");
}

/** Whether an entry of NO_PROXY covers `url`. It is `*`, a range, or an address or domain with an optional port. */
function covers(entry: string, url: URL): boolean {
  if (entry === "*") return true;
  const host = hostOf(url);
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:]+)):(\d+)$/.exec(entry) ?? [];
  if (port && port !== (url.port || (url.protocol === "https:" ? "443" : "80"))) return false;
  const name = bracketed ?? plain ?? entry;
  if (isIP(host)) return isInRange(host, name);
  // "example.com" covers itself and its subdomains. ".example.com" and "*.example.com" cover only the subdomains.
  return name !== "" && (host === name || host.endsWith(name.replace(/^(\*?\.)?/, ".")));
}

function isInRange(host: string, range: string): boolean {
  const familyOf = (address: string) => (isIP(address) === 6 ? "ipv6" : "ipv4");
  const [, network = "", prefix] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  const bits = familyOf(network) === "ipv6" ? 128 : 32;
  if (!isIP(network) || Number(prefix) > bits) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(prefix ?? bits), familyOf(network));
  return list.check(host, familyOf(host));
}
