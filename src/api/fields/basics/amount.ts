import { intOrString, withRules } from "../../../kit/index.js";

/** A number of nodes, or a percentage such as "25%". */
export type Amount = number | string;

/** An amount that is, as a number and as a percentage, at least `least`. */
export function amount(least: 0 | 1, { isListItem = false } = {}) {
  // Kubernetes 1.30 ignores maxLength here when it estimates a rule's cost, so a list cannot afford the pattern.
  const isPercentage = isListItem
    ? `self in [${Array.from({ length: 101 - least }, (_, index) => `'${least + index}%'`)}]`
    : `self.matches('^(${least === 0 ? "0|" : ""}[1-9][0-9]?|100)%$')`;
  return withRules(intOrString({ maxLength: 64 }), {
    rule: `type(self) == int ? self >= ${least} : ${isPercentage}`,
    message: `use an unquoted whole number of ${least} or more, or a percentage from ${least}% to 100%`,
  });
}

/** An integer as it is, or a percentage of `total`. Sizes round up, and what is tolerated rounds down. */
export function resolveAmount(amount: Amount, total: number, round = Math.ceil): number {
  if (typeof amount === "number") return amount;
  return amount.endsWith("%") ? round((Number(amount.slice(0, -1)) * total) / 100) : Number(amount);
}
