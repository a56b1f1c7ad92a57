import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";

/**
 * Turns the bytes of a user's file into text, with the WHATWG "decode" algorithm: UTF-8, unless a byte order mark
 * says UTF-16. The mark is dropped, and invalid bytes become U+FFFD.
 */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes, "utf-8");
}
