import parseDuration from "parse-duration";
import type { Amount } from "../../api/fields/basics/amount.js";
import { dnsLabel } from "../../api/fields/basics/scalars.js";
import type { NodeLabelSelector } from "../../api/fields/node-selection.js";
import { UserError } from "../../kit/index.js";

const MAX_INT32 = 2 ** 31 - 1;

const WORD = "[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?";
const KEY = `(?:[a-z0-9][a-z0-9.-]{0,252}/)?${WORD}`;
const PRESENCE = new RegExp(`^(!?)\\s*(${KEY})$`);
const EQUALITY = new RegExp(`^(${KEY})\\s*(==?|!=)\\s*(${WORD})?$`);
const MEMBERSHIP = new RegExp(`^(${KEY})\\s+(in|notin)\\s*\\(\\s*(${WORD}(?:\\s*,\\s*${WORD})*)\\s*\\)$`);

function badValue(flag: string, text: string, advice: string): UserError {
  return new UserError(`${flag} cannot be ${JSON.stringify(text)}. ${advice}`);
}

const isCount = (text: string): boolean => /^\d+$/.test(text) && Number(text) <= MAX_INT32;

export function countOf(flag: string, text: string): number {
  if (!isCount(text)) throw badValue(flag, text, "Use a whole number, such as 1.");
  return Number(text);
}

export function amountOf(flag: string, text: string, least: 0 | 1): Amount {
  if (isCount(text) && Number(text) >= least) return Number(text);
  if (/^(\d|[1-9]\d|100)%$/.test(text) && Number.parseInt(text, 10) >= least) return text;
  throw badValue(flag, text, `Use a whole number of ${least} or more, or a percentage from ${least}% to 100%.`);
}

export function secondsOf(flag: string, text: string): number {
  // The library alone would read "300" as milliseconds, and skip what it does not understand.
  const seconds = /^(\d+(\.\d+)?[dhms])+$/.test(text) ? Math.ceil((parseDuration(text) ?? 0) / 1000) : 0;
  if (seconds < 1 || seconds > MAX_INT32) throw badValue(flag, text, "Use a time with units, such as 90s or 1h30m.");
  return seconds;
}

export function variableOf(text: string): { name: string; value: string } {
  const [, name, value = ""] = /^([-._a-zA-Z][-.\w]*)=(.*)$/s.exec(text) ?? [];
  if (!name) throw badValue("--env", text, "Use NAME=VALUE.");
  return { name, value };
}

/** The text may be the secret itself, given by mistake, so the errors do not repeat it. */
export function secretVariableNameOf(text: string): string {
  const isValue = process.env[text] === undefined && Object.values(process.env).includes(text);
  if (/^[A-Za-z_]\w{0,200}$/.test(text) && !isValue) return text;
  throw new UserError("--secret-env takes the name of an exported variable, without $ or a value: --secret-env TOKEN");
}

export function secretNameOf(text: string): string {
  if (/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/.test(text)) return text;
  throw badValue("--env-from-secret", text, "Use the name of a Secret in the run's namespace.");
}

export function labelKeyOf(flag: string, text: string): string {
  if (new RegExp(`^${KEY}$`).test(text)) return text;
  throw badValue(flag, text, "Use a label's key, such as topology.kubernetes.io/zone.");
}

export function nodeNamesOf(flag: string, text: string): string[] {
  const names = text.split(/[\s,]+/).filter(Boolean);
  if (names.length > 0 && names.every((name) => /^[a-z0-9.-]{1,253}$/.test(name))) return [...new Set(names)];
  throw badValue(flag, text, "Use node names with commas between them.");
}

export function namespaceOf(flag: string, text: string): string {
  if (dnsLabel.safeParse(text).success) return text;
  throw badValue(flag, text, "Use the name of one namespace.");
}

/** Reads kubectl's selector syntax. An empty selector is refused: an unset shell variable must not select every node. */
export function labelSelectorOf(text: string): NodeLabelSelector {
  const labels = new Map<string, string>();
  const matchExpressions: NodeLabelSelector["matchExpressions"] = [];
  for (const term of text.split(/,(?![^()]*\))/).map((part) => part.trim())) {
    const [, not, present] = PRESENCE.exec(term) ?? [];
    const [, key, operator, values = ""] = EQUALITY.exec(term) ?? MEMBERSHIP.exec(term) ?? [];
    if (present) matchExpressions.push({ key: present, operator: not ? "DoesNotExist" : "Exists" });
    else if (!key) throw badValue("--selector", text, "Use terms such as a=b, a!=b, a, !a or 'a in (b,c)'.");
    else if (operator?.startsWith("=") && !labels.has(key)) labels.set(key, values);
    else {
      const negated = operator === "!=" || operator === "notin";
      matchExpressions.push({ key, operator: negated ? "NotIn" : "In", values: values.split(/\s*,\s*/) });
    }
  }
  return {
    ...(labels.size > 0 && { matchLabels: Object.fromEntries(labels) }),
    ...(matchExpressions.length > 0 && { matchExpressions }),
  };
}
