import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { draftFromFile } from "../../src/cli/input/file/manifest-file.js";

const folder = mkdtempSync(join(tmpdir(), "clusterjob-pasted-"));
afterAll(() => rmSync(folder, { recursive: true }));

function read(text) {
  writeFileSync(join(folder, "pod.yaml"), text);
  return draftFromFile(join(folder, "pod.yaml"));
}

const POD = `apiVersion: v1
kind: Pod
metadata:
  name: probe
spec:
  hostPID: true
  containers:
    - name: task
      image: busybox:1.36
      imagePullPolicy: Never
`;

test.each([
  ["apiVersion: ", "apiVersion:\u00a0", "Line 1 has a no-break space (U+00A0)"],
  ["kind: Pod", "kind: Pod\u00a0", "its kind has a no-break space (U+00A0)"],
  ["v1", "v1\u200b", "its apiVersion has a zero-width space (U+200B)"],
  ["image:", "\ufeffimage:", "line 9: a key has a byte order mark (U+FEFF)"],
  ["true", "true\u2060", "It has an invisible character (U+2060)"],
  ["Never", "Never\u00a0", "It has a no-break space (U+00A0)"],
  ["spec:", "\u00a0\nspec:", "Line 5 has a no-break space (U+00A0)"],
  [/ /g, "\u00a0", "has a no-break space (U+00A0)"],
])("%j written as %j is refused, and the character is named", async (plain, pasted, message) => {
  await expect(read(POD.replace(plain, pasted))).rejects.toThrow(message);
});

test.each(["00A0", "2003", "3000"])("U+%s is named in place of any one space", async (code) => {
  for (const { index } of POD.matchAll(/ /g)) {
    const text = POD.slice(0, index) + String.fromCodePoint(Number.parseInt(code, 16)) + POD.slice(index + 1);
    await expect(read(text), text).rejects.toThrow(`(U+${code})`);
  }
});

test("such characters are kept in a task's own text", async () => {
  const { spec } = await read(`# a\u00a0comment\n${POD}      args:\n        - total:\u00a05\u200d\n`);
  expect(spec.jobTemplate.spec.template.spec.containers[0].args).toEqual(["total:\u00a05\u200d"]);
});
