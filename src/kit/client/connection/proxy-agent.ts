// Loaded only when a proxy is in use.
import type { Agent } from "node:http";
import type { AgentOptions } from "node:https";
import { HttpProxyAgent } from "http-proxy-agent";
import { HttpsProxyAgent } from "https-proxy-agent";
import { SocksProxyAgent } from "socks-proxy-agent";
import { messageOf } from "../../core/errors.js";

const TUNNEL_TIMEOUT_MS = 10_000;

interface ProxyOptions {
  /** Whether the server speaks HTTPS. */
  secure: boolean;
  toProxy: AgentOptions;
  toServer: AgentOptions;
}

export function createProxyAgent(proxy: URL, { secure, toProxy, toServer }: ProxyOptions): Agent {
  const options = { ...toProxy, keepAlive: true, noDelay: true };
  // For kubectl, socks5 lets the proxy resolve the server's name. The library calls that socks5h.
  const agent = proxy.protocol.startsWith("socks")
    ? new SocksProxyAgent(proxy.href.replace(/^socks5:/, "socks5h:"), { ...options, socketOptions: options })
    : new (secure ? TunnelAgent : HttpProxyAgent)(proxy, options);
  // The constructors' options are for the connection to the proxy. Node.js adds these to each request.
  Object.assign(agent.options, toServer);
  return agent;
}

/** The library would wait for a silent proxy for ever, and pass a proxy's refusal off as the server's answer. */
class TunnelAgent extends HttpsProxyAgent<string> {
  override async connect(...[request, options]: Parameters<HttpsProxyAgent<string>["connect"]>) {
    let code: number | undefined;
    request.once("proxyConnect", ({ statusCode }) => {
      code = statusCode;
    });
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), TUNNEL_TIMEOUT_MS);
    Object.assign(this.connectOpts, { signal: deadline.signal });
    try {
      const socket = await super.connect(request, options);
      if (code === 200) return socket;
      throw new Error(`HTTP ${code}`);
    } catch (error) {
      const cause = deadline.signal.aborted ? "timed out" : messageOf(error);
      throw new Error(`the proxy ${this.proxy.host} opened no tunnel: ${cause}`);
    } finally {
      clearTimeout(timer);
    }
  }
}
