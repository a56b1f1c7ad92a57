import { expect, it } from "vitest";
import { byAge, childName, FIRST_STORED_TRY, identityAnnotations, readIdentity } from "./child-identity.js";

const identities = Object.keys(FIRST_STORED_TRY).map((role) => ({
  run: "r",
  runUid: "u",
  node: "a",
  attempt: 1,
  role,
  try: 0,
}));

it.each(identities)("reads the role $role back from the annotations", (identity) => {
  expect(readIdentity(identityAnnotations(identity))).toEqual(identity);
});

it("gives each role its own name, and sorts the roles in the order in which they run", () => {
  expect(new Set(identities.map(childName)).size).toBe(identities.length);
  expect(identities.toReversed().sort(byAge)).toEqual(identities);
});
