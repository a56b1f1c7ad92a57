const NANOSECONDS = new Map([
  ["ns", 1n],
  ["us", 1_000n],
  ["\u00b5s", 1_000n],
  ["\u03bcs", 1_000n],
  ["ms", 1_000_000n],
  ["s", 1_000_000_000n],
  ["m", 60_000_000_000n],
  ["h", 3_600_000_000_000n],
]);

/**
 * Parses the Go duration of `@every` into milliseconds, rounded down to whole seconds and at least one second. Returns
 * undefined if it is invalid.
 */
export function parseInterval(text: string): number | undefined {
  const negative = text.startsWith("-");
  const terms = text.replace(/^[+-]/, "");
  if (terms === "0") return 1000;
  let total = 0n;
  let read = 0;
  for (const [term, whole = "", fraction = "", unit = ""] of terms.matchAll(/(\d*)(?:\.(\d*))?([^\d.]+)/gy)) {
    const scale = NANOSECONDS.get(unit);
    if (scale === undefined || whole + fraction === "") return undefined;
    total += (BigInt(whole + fraction) * scale) / 10n ** BigInt(fraction.length);
    read += term.length;
  }
  if (read === 0 || read < terms.length || total > 2n ** 63n - (negative ? 0n : 1n)) return undefined;
  return negative ? 1000 : Math.max(1, Number(total / 1_000_000_000n)) * 1000;
}
