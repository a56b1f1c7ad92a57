/** Formats epoch milliseconds in whole seconds, as Kubernetes writes its own timestamps. */
export function formatTime(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+Z$/, "Z");
}
