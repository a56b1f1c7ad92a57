type Labels = Readonly<Record<string, string>>;

interface Requirement {
  key: string;
  operator: string;
  values?: string[];
}

interface LabelSelector {
  matchLabels?: Labels;
  matchExpressions?: Requirement[];
}

const integer = (text: string | undefined): number => (/^[+-]?\d+$/.test(text ?? "") ? Number(text) : Number.NaN);

const OPERATORS = new Map<string, (actual: string | undefined, values: string[]) => boolean>([
  ["In", (actual, values) => actual !== undefined && values.includes(actual)],
  ["NotIn", (actual, values) => actual === undefined || !values.includes(actual)],
  ["Exists", (actual) => actual !== undefined],
  ["DoesNotExist", (actual) => actual === undefined],
  ["Gt", (actual, [bound]) => integer(actual) > integer(bound)],
  ["Lt", (actual, [bound]) => integer(actual) < integer(bound)],
]);

export function labelOf(labels: Labels, key: string): string | undefined {
  return Object.hasOwn(labels, key) ? labels[key] : undefined;
}

/** Nothing meets an unknown operator. */
export function meets(actual: string | undefined, { operator, values = [] }: Requirement): boolean {
  return OPERATORS.get(operator)?.(actual, values) ?? false;
}

/** An empty selector matches any labels. */
export function matchesSelector(
  labels: Labels,
  { matchLabels = {}, matchExpressions = [] }: LabelSelector = {},
): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labelOf(labels, key) === value) &&
    matchExpressions.every((requirement) => meets(labelOf(labels, requirement.key), requirement))
  );
}

export function faultInRequirement({ key, operator, values = [] }: Requirement): string | undefined {
  if (!OPERATORS.has(operator)) return `${key}: the operator must be one of ${[...OPERATORS.keys()].join(", ")}`;
  if (operator.endsWith("In")) return values.length > 0 ? undefined : `${key}: ${operator} needs values`;
  if (operator.includes("Exist")) return values.length === 0 ? undefined : `${key}: ${operator} takes no values`;
  return values.length === 1 && !Number.isNaN(integer(values[0])) ? undefined : `${key}: ${operator} needs one integer`;
}

/** As a list request takes it. Undefined for a selector that matches everything. */
export function formatSelector({ matchLabels = {}, matchExpressions = [] }: LabelSelector = {}): string | undefined {
  const tests = matchExpressions.map(({ key, operator, values = [] }) => {
    if (operator.endsWith("In")) return `${key} ${operator.toLowerCase()} (${values.join(",")})`;
    return operator === "Exists" ? key : `!${key}`;
  });
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...tests].join(",") || undefined;
}
