import { createHash } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Writable } from "node:stream";
import fc from "fast-check";
import { expect, it } from "vitest";
import { printDiffs } from "./diff.js";
import { DistinctLogs, printEachOnce } from "./distinct.js";
import { Loss } from "./read/loss.js";

const { signal } = new AbortController();

/** What is printed for nodes n0, n1… Each is a log, or `{ log, loss, more }`, where `more` has other containers. */
async function printed(nodes, print = (variants, to) => printDiffs(variants, nodes.length, signal, to)) {
  const folder = mkdtempSync(join(tmpdir(), "diff-test-"));
  const distinct = new DistinctLogs();
  let text = "";
  const to = new Writable({
    write(chunk, _, done) {
      text += chunk;
      done();
    },
  });
  try {
    for (const [index, each] of nodes.entries()) {
      const { log, loss, more = {} } = typeof each === "string" || Buffer.isBuffer(each) ? { log: each } : each;
      const node = `n${index}`;
      const parts = [];
      for (const [container, content] of Object.entries(log === undefined ? more : { task: log, ...more })) {
        const name = {
          node,
          container,
          main: ["task", "verify"].includes(container),
          isVerify: container === "verify",
        };
        const file = join(folder, `${node}-${container}`);
        writeFileSync(file, content);
        parts.push({ ...name, stored: { file, hash: createHash("sha256").update(content).digest("hex") } });
      }
      await distinct.add({ node, attempt: 1, parts, loss: loss && new Loss(loss) });
    }
    await print(distinct.variants, to);
    return text;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const numbered = (count, prefix = "line") => Array.from({ length: count }, (_, at) => `${prefix} ${at}\n`).join("");

it("fits 5,000 outputs with three odd ones on one screen", async () => {
  const nodes = Array(5000).fill("6.1.0\ncontainerd 1.7\n");
  Object.assign(nodes, { 0: "5.15.0\ncontainerd 1.7\n", 2500: "6.1.0\ncontainerd 1.6\n", 4999: "" });
  expect(await printed(nodes)).toBe(`n1, n2, n3 and 4994 more (4997 of 5000):
 | 6.1.0
 | containerd 1.7

n0 (1 of 5000), different:
-  6.1.0
+  5.15.0
   containerd 1.7

n2500 (1 of 5000), different:
   6.1.0
-  containerd 1.7
+  containerd 1.6

n4999 (1 of 5000), different altogether:
  (no output)
`);
});

it("says when there is a tie, and how much it leaves out when every output differs", async () => {
  const text = await printed(Array.from({ length: 150 }, (_, at) => `host ${at}\n`));
  expect(text).toMatch(/^n0 \(1 of 150\), tied for commonest:\n \| host 0\n/);
  expect(text).toMatch(/\+ {2}host 100\n\nNot shown: 49 more outputs, of n101, n102, n103 and 46 more. --dedupe/);
});

it.each([
  ["a missing final newline", "a\n", "a", "-  a\n+  a\n   (no final newline)\n"],
  ["a carriage return", "a\n", "a\r\n", "-  a\n+  a\\x0d\n"],
  ["an escape sequence", "é\n", "\x1b[2Jé\n", "-  é\n+  \\x1b[2Jé\n"],
  ["a mark without width", "a\n", "a\u202e\n", "+  a\\u{202e}\n"],
  ["bytes that are not UTF-8", Buffer.from([0xe8, 10]), Buffer.from([0xe9, 10]), "-  \\xe8\n+  \\xe9\n"],
  ["output where most have none", "", "a\n", "  (no output)\n\nn2 (1 of 3), different:\n+  a\n"],
  [
    "the place of a change",
    numbered(99),
    numbered(99).replace("line 50", "x"),
    "@@ line 50\n   line 49\n-  line 50\n+  x\n",
  ],
  ["a short error in place of long output", numbered(99), "not found\n", "different altogether:\n | not found\n"],
  [
    "the size of binary output",
    "a\n",
    "\0\x01",
    "different altogether:\n  (2 bytes of binary output, SHA-256 b413f47d13ee",
  ],
])("shows %s", async (_, common, odd, expected) => {
  expect(await printed([common, common, odd])).toContain(expected);
});

it("compares neither huge outputs nor ones with nothing in common", async () => {
  const text = await printed([numbered(50_000), numbered(50_000, "other"), "x".repeat(3_000_000)]);
  expect(text).toContain("n1 (1 of 3), different altogether:\n | other 0\n");
  expect(text).toMatch(/n2 \(1 of 3\), different, and too large to compare:\n {2}\(3000000 bytes of output, .*\n$/);
});

it("counts no missing or cut output as equal", async () => {
  const cut = { log: "a\n", loss: "cut" };
  const nodes = [cut, cut, "a\n", { loss: "gone" }];
  expect(await printed(nodes)).toBe("n2 (1 of 4):\n | a\n\nn0, n1 (2 of 4, incomplete), the same as far as it goes\n");
  expect(await printed(nodes, (variants, to) => printEachOnce(variants, signal, to))).toBe(
    "n0, n1 (2, incomplete)\n | a\nn2 (1)\n | a\n",
  );
});

it("compares each container, and verify, by itself", async () => {
  const nodes = [
    { log: "a\n", more: { init: "b\n" } },
    { log: "a\n", more: { init: "a\n", verify: "down\n" } },
  ];
  expect((await printed(nodes)).split("\n\n")).toEqual([
    "n0, n1 (2 of 2):\n | a",
    "n1/init (1 of 2), tied for commonest:\n | a",
    "n0/init (1 of 2), different:\n-  a\n+  b",
    "n1 (verify) (1 of 2):\n | down\n",
  ]);
});

it("accounts for every node, and lets no control character through", async () => {
  const log = fc.string({ unit: fc.constantFrom("a", "\n", "\r", "\x1b[31m", "\x9b", "\u202e", "\0"), maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(fc.array(log, { minLength: 1, maxLength: 6 }), async (nodes) => {
      const text = await printed(nodes);
      const counts = [...text.matchAll(/\((\d) of \d\)/g)].map(([, count]) => Number(count));
      expect([counts.length, counts.reduce((a, b) => a + b)]).toEqual([new Set(nodes).size, nodes.length]);
      expect(text).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
    }),
    { seed: 1, numRuns: 50 },
  );
});
