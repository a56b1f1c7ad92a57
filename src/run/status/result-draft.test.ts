import fc from "fast-check";
import { expect, it } from "vitest";
import { ResultDraft } from "./result-draft.js";
import { countStates } from "./results.js";

const STATES = ["Waiting", "Running", "Succeeded", "Failed", "Skipped"];
const entries = fc.array(fc.tuple(fc.constantFrom(..."abcdef"), fc.record({ state: fc.constantFrom(...STATES) })));

it("agrees with a copy, and leaves what it is laid over alone", () => {
  fc.assert(
    fc.property(entries, entries, (stored, changes) => {
      const base = new Map(stored);
      const draft = new ResultDraft(base);
      for (const [node, result] of changes) draft.set(node, result);
      const copy = new Map([...stored, ...changes]);
      expect([...draft.all()]).toEqual([...copy]);
      for (const [node, result] of copy) expect(draft.get(node)).toBe(result);
      for (const state of STATES) {
        expect(draft.count(state)).toBe(countStates(copy)[state]);
        expect(new ResultDraft(base).count(state)).toBe(countStates(new Map(stored))[state]);
      }
    }),
    { seed: 1 },
  );
});
