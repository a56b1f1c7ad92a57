const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NULL = /^(~|null|Null|NULL|)$/;
const NOT_FINITE = /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;
const PREFIXED_INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+)$/i;
const DECIMAL = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

/** What an unquoted scalar means to kubectl: YAML 1.1 without dates and base 60, and with Go's number syntax. */
export function plainScalarOf(text: string): string | number | boolean | null {
  if (TRUE.test(text)) return true;
  if (FALSE.test(text)) return false;
  if (NULL.test(text)) return null;
  if (NOT_FINITE.test(text)) return Number.NaN;
  if (!/^[-+.\d]/.test(text)) return text;
  const digits = text.replaceAll("_", "");
  const [, sign, integer] = PREFIXED_INTEGER.exec(digits) ?? [];
  if (integer) {
    const size = Number(integer.replace(/^0(?=\d)/, "0o"));
    if (size <= 2 ** 64) return sign === "-" ? 0 - size : size;
  }
  return DECIMAL.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}

/** Looks like a space or like nothing, but is a letter to YAML. Text that is copied from a web page often has one. */
export const HIDDEN_CHARACTER = /(?! )[\p{Z}\p{Cf}]/u;

const NAMES: Record<string, string> = {
  "00A0": "a no-break space",
  "200B": "a zero-width space",
  "202F": "a narrow no-break space",
  "3000": "an ideographic space",
  FEFF: "a byte order mark",
};

/** If the value is a string with such a character: words that name it and say what to do, to follow a subject. */
export function hiddenCharacterAdvice(value: unknown): string | undefined {
  const [character] = (typeof value === "string" && HIDDEN_CHARACTER.exec(value)) || [];
  const code = character?.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
  if (!code) return undefined;
  return `has ${NAMES[code] ?? "an invisible character"} (U+${code}). Replace it with an ordinary space, or remove it.`;
}
