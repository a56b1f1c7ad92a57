/** True for a JSON object: neither null nor an array. */
export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A copy as it would arrive over the network: without undefined fields, and with no part shared. */
export function asJson<T>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}
