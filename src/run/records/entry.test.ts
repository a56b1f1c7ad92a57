import { expect, it } from "vitest";
import { amend, tailOf } from "./entry.js";

it("tailOf gives the longest end that fits and has only whole characters", () => {
  const characters = [..."aé€😀\n😀€éa😀😀"];
  const ends = [...characters.map((_, index) => characters.slice(index).join("")), ""];
  const data = Buffer.from(characters.join(""));
  for (let bytes = 0; bytes <= data.length + 1; bytes++) {
    expect(tailOf(data, bytes)).toBe(ends.find((end) => Buffer.byteLength(end) <= bytes));
  }
});

const logs = (hash) => ({ logs: [{ role: "task", container: "task", hash }] });

it.for([
  ["keeps output that has since gone", logs("old"), { missing: "Gone" }, logs("old")],
  ["prefers a later reading", logs("old"), logs("new"), logs("new")],
  ["forgets why output was missing once it has some", { missing: "NoAnswer" }, logs("new"), logs("new")],
  ["says why there is still no output", {}, { missing: "Gone" }, { missing: "Gone" }],
])("amend takes the later result and the earlier start, and %s", ([, earlier, later, expected]) => {
  expect(
    amend({ state: "Succeeded", exitCode: 0, start: 1, end: 2, ...earlier }, { state: "Failed", end: 9, ...later }),
  ).toEqual({ state: "Failed", start: 1, end: 9, ...expected });
});
