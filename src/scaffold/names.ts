import { UserError } from "../kit/core/errors.js";
import { isOperatorName, LONGEST_OPERATOR_NAME } from "../kit/runtime/definitions/operator.js";

const LABEL = "[a-z\\d]([a-z\\d-]{0,61}[a-z\\d])?";
const SUBDOMAIN = new RegExp(`^${LABEL}(\\.${LABEL})*$`);
// Long enough for any real group, and short enough for one line of source and for the names of children.
const MAX_GROUP = 100;
// The API server allows 63 characters, and the name of the list kind adds "List".
const MAX_KIND = 59;

function check(valid: boolean, what: string, text: string, advice: string): void {
  if (!valid) throw new UserError(`${JSON.stringify(text)} cannot be the ${what}. ${advice}`);
}

function checkSubdomain(what: string, text: string, example: string): void {
  check(SUBDOMAIN.test(text), what, text, `Use lower-case letters, digits, dashes and dots, such as ${example}.`);
}

function checkGroupOrItsEnd(what: string, text: string, maxLength: number): void {
  check(text.length <= maxLength, what, text, `Use at most ${maxLength} characters.`);
  check(!/(^|\.)(k8s|kubernetes)\.io$/.test(text), what, text, "Kubernetes reserves it. Use a domain of your own.");
}

export function checkDomain(domain: string): void {
  checkSubdomain("domain", domain, "example.com");
  checkGroupOrItsEnd("domain", domain, MAX_GROUP - "a.".length);
}

export function checkOperatorName(name: string): void {
  const advice = `Give --name up to ${LONGEST_OPERATOR_NAME} lower-case letters, digits and dashes, with a letter first.`;
  check(isOperatorName(name), "operator's name", name, advice);
  const taken = ["kube", "clusterjob"].includes(name);
  check(!taken, "operator's name", name, `The namespace ${name}-system is taken. Give another --name.`);
}

export function checkApi({ group, version, kind }: Record<"group" | "version" | "kind", string>, domain: string): void {
  checkSubdomain("group", group, "webapp");
  checkGroupOrItsEnd("API group", `${group}.${domain}`, MAX_GROUP);
  const validVersion = /^v\d{1,9}((alpha|beta)\d{0,9})?$/.test(version);
  check(validVersion, "version", version, "Use one such as v1, v1alpha1 or v2beta3.");
  const validKind = /^[A-Z][A-Za-z\d]*$/.test(kind) && kind.length <= MAX_KIND;
  check(validKind, "kind", kind, `Use up to ${MAX_KIND} letters and digits with a capital first, such as Guestbook.`);
}
