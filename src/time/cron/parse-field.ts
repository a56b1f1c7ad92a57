interface FieldKind {
  label: string;
  min: number;
  max: number;
  /** Names for the values from `min` on. */
  names?: string[];
}

export interface Field {
  values: Set<number>;
  /** True if any item is `*` or `?`, with no step above 1. A range such as 0-59 does not count. */
  star: boolean;
}

/** Parses a comma-separated list of ranges. Returns an error message if it is invalid. */
export function parseField(text: string, kind: FieldKind): Field | string {
  const field: Field = { values: new Set(), star: false };
  for (const item of text.split(",").filter(Boolean)) {
    const range = parseRange(item, kind);
    if (typeof range === "string") return `invalid ${kind.label} "${item}": ${range}`;
    for (let value = range.first; value <= range.last; value += range.step) field.values.add(value);
    field.star ||= range.star;
  }
  return field;
}

function parseRange(item: string, { min, max, names = [] }: FieldKind) {
  const [span = "", stepText, ...moreSteps] = item.split("/");
  const [low = "", high, ...moreBounds] = span.split("-");
  const step = parseNumber(stepText ?? "1");
  if (!step || moreSteps.length > 0) return "the step must be one whole number above 0";
  // A CronJob ignores whatever follows the hyphen in "*-5".
  if (low === "*" || low === "?") return { first: min, last: max, step, star: step === 1 };
  if (moreBounds.length > 0) return "a range has only one hyphen";

  const parseValue = (text: string) => {
    const index = names.indexOf(text.toLowerCase());
    return index < 0 ? parseNumber(text) : min + index;
  };
  const first = parseValue(low);
  const last = high === undefined && stepText !== undefined ? max : parseValue(high ?? low);
  if (first === undefined || last === undefined || first < min || Math.max(first, last) > max) {
    return `use ${min}-${max}${names.length > 0 ? ` or ${names[0]}-${names.at(-1)}` : ""}`;
  }
  return first > last ? "a range must go from low to high" : { first, last, step, star: false };
}

function parseNumber(text: string): number | undefined {
  return /^\+?\d+$/.test(text) && BigInt(text) < 2n ** 63n ? Number(text) : undefined;
}
