import { once } from "node:events";
import { createServer } from "node:net";
import { vi } from "vitest";

/**
 * Waits until no other test uses the default port for webhooks, and resolves with a function that ends this test's turn.
 * The lock is an abstract socket, so it also ends with the process.
 */
export function takeWebhookPort() {
  return vi.waitFor(
    async () => {
      const lock = createServer().unref();
      await once(lock.listen("\0clusterjob-tests-webhook-port"), "listening");
      return () => void lock.close();
    },
    { timeout: 150_000, interval: 200 },
  );
}
