import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { lines } from "./lines.js";

test("gives the same whole lines wherever the bytes are cut", async () => {
  const line = fc.string({ unit: fc.constantFrom("a", "{", " ", "é", "✓", "😀", "\u2028") });
  await fc.assert(
    fc.asyncProperty(fc.array(line), line, fc.array(fc.nat(7)), async (whole, unfinished, sizes) => {
      const bytes = [...Buffer.from([...whole, unfinished].join("\n"))];
      const chunks = [...sizes, bytes.length].map((size) => Buffer.from(bytes.splice(0, size)));
      expect(await Readable.from(lines(Readable.from(chunks))).toArray()).toEqual(whole);
    }),
    { seed: 1 },
  );
});
