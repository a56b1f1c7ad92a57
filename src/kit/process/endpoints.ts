import { once } from "node:events";
import { createServer } from "node:http";
import { messageOf, UserError } from "../core/errors.js";
import type { Logger } from "../core/log.js";

export interface BindAddress {
  /** Every interface, if unset. */
  host?: string;
  port: number;
}

interface Reply {
  code?: number;
  contentType?: string;
  body: string;
}

export type Routes = Record<`/${string}`, () => Reply | Promise<Reply>>;

/** Answers the paths in `routes` over plain HTTP, until the returned function is called. */
export async function serve(address: BindAddress, routes: Routes, log: Logger): Promise<() => void> {
  const byPath = new Map(Object.entries(routes));
  const paths = [...byPath.keys()];
  async function replyTo(path: string): Promise<Reply> {
    try {
      return (await byPath.get(path)?.()) ?? { code: 404, body: `Not found. Try ${paths.join(" or ")}.\n` };
    } catch (err) {
      log.error({ err, path }, "cannot answer a request");
      return { code: 500, body: "See the controller's log.\n" };
    }
  }
  const server = createServer(async ({ url = "" }, response) => {
    const { code = 200, contentType = "text/plain", body } = await replyTo(url.replace(/\?.*/, ""));
    response.writeHead(code, { "Content-Type": contentType }).end(body);
  });
  try {
    await once(server.listen(address), "listening");
  } catch (error) {
    throw new UserError(
      `Cannot serve ${paths.join(" and ")}: ${messageOf(error)}.\nChoose another bind address, or 0 for none.`,
    );
  }
  server.on("error", (err) => log.error({ err, paths }, "cannot accept a connection"));
  log.info({ address: server.address(), paths }, "listening");
  return () => server.close().closeAllConnections();
}
