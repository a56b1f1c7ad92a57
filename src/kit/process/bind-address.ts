import { InvalidArgumentError } from "commander";

export interface BindAddress {
  /** Every interface, if unset. */
  host?: string;
  port: number;
}

/** Reads a flag's `HOST:PORT`, `[IPV6]:PORT` or `:PORT`. `0` gives false, for no server. */
export function parseBindAddress(text: string): BindAddress | false {
  if (text === "0") return false;
  const [, ipv6, host, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]*)):(\d+)$/i.exec(text) ?? [];
  if (!port || Number(port) > 65535) {
    throw new InvalidArgumentError("Give HOST:PORT or :PORT, with a port up to 65535, or 0 for none.");
  }
  return { host: ipv6 || host || undefined, port: Number(port) };
}
