import fc from "fast-check";
import { expect, it } from "vitest";
import { cutMessage } from "./messages.js";
import { readResults, writeResults } from "./results.js";
import { storedBytes } from "./size.js";

const results = fc
  .array(
    fc.record({
      state: fc.constantFrom("Succeeded", "Failed"),
      exitCode: fc.integer({ min: 0, max: 2 }),
      message: fc.stringMatching(/^[<é"a]{1,40}$/),
    }),
    { maxLength: 30 },
  )
  .map((list) => new Map(list.map((result, index) => [`n${index}`, result])));

it("keeps every state and exit code, and drops messages past the budget, those of failures last", () => {
  fc.assert(
    fc.property(results, fc.nat(1500), (results, budget) => {
      const entries = writeResults(results, budget);
      const stored = readResults(entries);
      for (const [node, result] of results) {
        expect([result, { ...result, message: undefined }]).toContainEqual(stored.get(node));
      }
      const messages = entries.flatMap(({ message }) => message ?? []);
      expect(messages.reduce((sum, message) => sum + storedBytes(message), 0)).toBeLessThanOrEqual(budget);
      if (entries.some(({ state, message }) => state === "Failed" && !message)) {
        expect(entries.filter(({ state, message }) => state === "Succeeded" && message)).toEqual([]);
      }
    }),
    { seed: 1 },
  );
});

it("cuts a long message between characters, and only once", () => {
  const cut = cutMessage(`a${"😀".repeat(2000)}`);
  expect(cut).toMatch(/^a(😀)+…$/u);
  expect(cutMessage(cut)).toBe(cut);
});
