import { type Authority, createAuthority as createNamedAuthority } from "../../kit/webhooks/authority.js";

export type { Authority, Identity } from "../../kit/webhooks/authority.js";

/** Creates a sandbox's certificate authority. */
export function createAuthority(): Promise<Authority> {
  return createNamedAuthority("sandbox-ca");
}
