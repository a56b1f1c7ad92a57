import { expect, test } from "vitest";
import { checkApi, checkDomain, checkOperatorName } from "./names.js";

const API = { group: "webapp", version: "v1", kind: "Guestbook" };

test.each(["", "a..b", "-a.com", "a.com.", "A.com", "a.com\n", "k8s.io", "a.kubernetes.io", "a".repeat(64)])(
  "%j is no domain",
  (domain) => expect(() => checkDomain(domain)).toThrow("cannot be the domain"),
);

test.each(["", "1a", "a-", "a.b", "kube", "clusterjob", "a".repeat(56)])("%j is no operator's name", (name) => {
  expect(() => checkOperatorName(name)).toThrow("cannot be the operator's name");
});

test.each([
  ["group", ["", "Web", "a/b", "..", "k8s", `${"a".repeat(60)}.${"a".repeat(60)}`]],
  ["version", ["", "1", "V1", "v1gamma1", "v1.0"]],
  ["kind", ["", "guestbook", "Guest-book", "Gästebuch", "K".repeat(60)]],
])("a bad %s is refused", (field, values) => {
  for (const value of values) expect(() => checkApi({ ...API, [field]: value }, "io"), value).toThrow(`${field}. `);
});

test.each(["v2beta3", "v1alpha"])("dots, dashes and the version %s are accepted", (version) => {
  expect(() => checkApi({ group: "a-1.b", version, kind: "S3Bucket" }, "x-k8s.io")).not.toThrow();
});
