import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, it } from "vitest";
import { readCopies } from "./copy-sources.js";
import { addCopyStep } from "./copy-step.js";

const root = fs.mkdtempSync(join(tmpdir(), "copy-step-"));
afterAll(() => fs.rmSync(root, { recursive: true }));

const newFolder = () => fs.mkdtempSync(join(root, "f"));
const modeOf = (path) => fs.statSync(path).mode & 0o7777;

function write(path, content, mode = 0o644) {
  fs.mkdirSync(join(path, ".."), { recursive: true });
  fs.writeFileSync(path, content);
  fs.chmodSync(path, mode);
  return path;
}

function stepOf(flags) {
  const [container, payload] = [{ name: "task", command: ["true"] }, new Map()];
  addCopyStep(container, payload, readCopies(flags));
  return { command: container.command, payload };
}

/** Runs the payload's program with this machine's sh. */
function copy(...flags) {
  const volume = newFolder();
  for (const [key, bytes] of stepOf(flags).payload) fs.writeFileSync(join(volume, key), bytes);
  const { status, stdout, stderr } = spawnSync("sh", [join(volume, "copy")], { encoding: "utf8" });
  return { status, output: stdout + stderr };
}

it("copies any name, bytes and mode, and then leaves them alone", () => {
  const piece = fc.constantFrom(" ", "'", '"', ":", "$(X)", "$$", "`", "\\", "-", "\n", "*", "%s", "é", "文件", "a");
  const name = fc.array(piece, { minLength: 1, maxLength: 5 }).map((pieces) => pieces.join(""));
  const mode = fc.constantFrom(0o400, 0o644, 0o755, 0o2750);
  fc.assert(
    fc.property(name, name, fc.uint8Array(), mode, (file, folder, bytes, mode) => {
      const destination = join(newFolder(), folder);
      const flag = `${write(join(newFolder(), file), bytes, mode)}:${destination}/`;
      expect(copy(flag)).toEqual({ status: 0, output: expect.stringMatching(/^copy: changed [^\n]+\n$/) });
      const path = join(destination, file);
      expect([fs.readdirSync(destination), fs.readFileSync(path), modeOf(path)]).toEqual([
        [file],
        Buffer.from(bytes),
        mode,
      ]);
      const { ino } = fs.statSync(path);
      expect([copy(flag).output, fs.statSync(path).ino]).toEqual([expect.stringMatching(/^copy: unchanged /), ino]);
    }),
    { seed: 1, numRuns: 25 },
  );
});

it.for([
  ["conf", "/to/", "to/conf"],
  ["conf", "/to", "to"],
  ["conf/", "/to/", "to"],
  ["conf/.", "/to/", "to"],
])("puts the folder %s, sent to %s, at %s", ([source, destination, expected]) => {
  const [from, to] = [newFolder(), newFolder()];
  write(join(from, "conf/deep/.hidden"), "x");
  fs.mkdirSync(join(from, "conf/empty"), 0o700);
  fs.symlinkSync("deep/.hidden", join(from, "conf/link"));
  expect(copy(`${from}/${source}:${to}${destination}`).output).toBe(`copy: changed ${to}/${expected}\n`);
  expect(fs.readdirSync(join(to, expected), { recursive: true }).sort()).toEqual([
    "deep",
    "deep/.hidden",
    "empty",
    "link",
  ]);
  expect([modeOf(join(to, expected, "empty")), fs.readFileSync(join(to, expected, "link"), "utf8")]).toEqual([
    0o700,
    "x",
  ]);
});

it("replaces a file that differs in bytes or mode by renaming, and says so for each copy", () => {
  const [source, to] = [write(join(newFolder(), "a"), "new"), newFolder()];
  const paths = [
    write(join(to, "bytes"), "old"),
    write(join(to, "same"), "new"),
    write(join(to, "mode"), "new", 0o600),
  ];
  const reader = fs.openSync(paths[0], "r");
  const { output } = copy(...paths.map((path) => `${source}:${path}`));
  expect(output).toBe(`copy: changed ${to}/bytes\ncopy: unchanged ${to}/same\ncopy: changed ${to}/mode\n`);
  expect([fs.readFileSync(reader, "utf8"), fs.readFileSync(paths[0], "utf8"), modeOf(paths[2])]).toEqual([
    "old",
    "new",
    0o644,
  ]);
  fs.closeSync(reader);
});

it.runIf(process.getuid?.() === 0)("keeps the owner of a file that it replaces", () => {
  const path = write(join(newFolder(), "keys"), "old");
  fs.chownSync(path, 1000, 1001);
  copy(`${write(join(newFolder(), "a"), "new")}:${path}`);
  expect(fs.statSync(path)).toMatchObject({ uid: 1000, gid: 1001, size: 3 });
  expect(fs.readFileSync(path, "utf8")).toBe("new");
});

it("stops at the first failure, and names the path", () => {
  const [source, to] = [write(join(newFolder(), "a"), "x"), newFolder()];
  expect(copy(`${source}:${to}`, `${source}:${to}/b`)).toEqual({
    status: 1,
    output: `copy: failed ${to}: it is a folder. To copy into it, end DEST with /\n`,
  });
  expect(fs.readdirSync(to)).toEqual([]);
  expect(copy(`${source}:${source}/below`)).toEqual({
    status: 1,
    output: expect.stringContaining(`failed ${source}/below`),
  });
});

it("keeps the list of files out of the command", () => {
  const from = newFolder();
  for (let index = 0; index < 700; index++) fs.writeFileSync(join(from, `${index}`.padEnd(200, "x")), "");
  const { command, payload } = stepOf([`${from}:/to`]);
  expect(payload.get("copy").length).toBeGreaterThan(128 * 1024);
  expect(command.join("").length).toBeLessThan(1024);
});

it("refuses a folder that leads into itself, a device, and a flag with two meanings", () => {
  const from = newFolder();
  fs.symlinkSync(".", join(from, "loop"));
  expect(() => readCopies([`${from}:/to`])).toThrow("ELOOP");
  expect(() => readCopies(["/dev/null:/to"])).toThrow("neither a file nor a folder");
  write(`${from}/a:/b`, "x");
  expect(readCopies([`${from}/a:/b:/c`])[0].path).toBe("/c");
  write(`${from}/a`, "x");
  expect(() => readCopies([`${from}/a:/b:/c`])).toThrow("both");
});
