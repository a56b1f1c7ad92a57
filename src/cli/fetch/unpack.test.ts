import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { Header } from "tar";
import { expect, onTestFinished, test } from "vitest";
import { OutputFolder } from "./node-folder.js";
import { unpacker } from "./unpack.js";

function archiveOf(entries) {
  const blocks = entries.flatMap(({ content = "", type = "File", mode = 0o644, ...fields }) => {
    const header = new Header({ type, mode, size: content.length, mtime: new Date(1e12), ...fields });
    header.encode();
    return content ? [header.block, Buffer.from(content.padEnd(512, "\0"))] : [header.block];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

/** A folder with `secret` in it, and a way to unpack into its a/b/node/var/log. */
function setUp() {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "unpack-")));
  onTestFinished(() => fs.rmSync(root, { recursive: true }));
  const node = join(root, "a/b/node");
  const folder = join(node, "var/log");
  fs.mkdirSync(dirname(folder), { recursive: true });
  fs.writeFileSync(join(root, "secret"), "mine");
  const warnings = [];
  function unpack(archive, step = 700) {
    fs.rmSync(folder, { recursive: true, force: true });
    const writer = unpacker(folder, "var/log", (text) => warnings.push(text));
    try {
      for (let at = 0; at < archive.length; at += step) writer.write(archive.subarray(at, at + step));
      writer.end();
    } finally {
      writer.close();
    }
  }
  return { root, node, folder, warnings, unpack };
}

/** Follows no link. */
const pathsIn = (folder) =>
  fs.readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    return [path, ...(entry.isDirectory() ? pathsIn(path) : [])];
  });

test("keeps content, permissions, times and links, but no special bit or device", () => {
  const { folder, warnings, unpack } = setUp();
  const entries = [
    { path: "./", type: "Directory", mode: 0o3550 },
    { path: "./deep/tool", content: "hello", mode: 0o6755 },
    { path: "./empty", mode: 0o400 },
    { path: "./same", type: "Link", linkpath: "./deep/tool" },
    { path: "./absolute", type: "SymbolicLink", linkpath: "/var/log/deep/tool" },
    { path: "./disk", type: "BlockDevice" },
    { path: "./pipe", type: "FIFO" },
  ];
  unpack(archiveOf(entries), 7);
  const modes = [".", "deep/tool", "empty"].map((name) => fs.statSync(join(folder, name)).mode & 0o7777);
  expect(modes).toEqual([0o750, 0o755, 0o400]);
  expect(fs.statSync(join(folder, "deep/tool")).mtimeMs).toBe(1e12);
  for (const name of ["deep/tool", "same", "absolute"])
    expect(fs.readFileSync(join(folder, name), "utf8")).toBe("hello");
  expect(fs.readdirSync(folder)).toEqual(["absolute", "deep", "empty", "same"]);
  expect(warnings).toEqual([expect.stringContaining("disk is left out"), expect.stringContaining("pipe is left out")]);
});

test("refuses names outside the folder, writing through a link, and an archive that is not whole", () => {
  const { root, unpack } = setUp();
  const whole = archiveOf([{ path: "a", content: "x" }]);
  const link = { path: "link", type: "SymbolicLink", linkpath: root };
  for (const [archive, message] of [
    [archiveOf([{ path: "../sibling" }]), "outside the folder"],
    [archiveOf([{ path: join(root, "new") }]), "outside the folder"],
    [archiveOf([{ path: "a", type: "Link", linkpath: join(root, "secret") }]), "outside the folder"],
    [archiveOf([link, { path: "link/secret" }]), "link is not a folder"],
    [archiveOf([link, { path: "link" }]), "EEXIST"],
    [whole.subarray(0, 600), "cut short"],
    [whole.subarray(0, 1024), "cut short"],
    [Buffer.alloc(2048, "x"), "TAR_ENTRY_INVALID"],
    [gzipSync(whole), "compressed"],
  ]) {
    expect(() => unpack(archive)).toThrow(message);
  }
});

test("no archive writes outside its folder, or leaves a link that leads outside its node's", () => {
  const { root, node, folder, unpack } = setUp();
  const outside = () => pathsIn(root).filter((path) => !`${path}/`.startsWith(`${folder}/`));
  const before = outside();
  const pathOf = (...parts) =>
    fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 5 }).map((all) => all.join("/"));
  // No more than five steps up, so that even a broken unpacker stays in this test's folder.
  const wild = fc.oneof(pathOf("x", "y", ".", "..", "..", "secret"), fc.constant(join(root, "secret")));
  const path = fc.oneof({ weight: 9, arbitrary: fc.constantFrom("x", "y", "z", "x/y", "y/x", "z/secret") }, wild);
  const entry = fc.oneof(
    fc.record({ path, type: fc.constantFrom("File", "Directory") }),
    fc.record({ path, type: fc.constantFrom("SymbolicLink", "SymbolicLink", "Link"), linkpath: fc.oneof(wild, path) }),
  );
  let links = 0;
  const property = fc.property(fc.array(entry, { maxLength: 5 }), (entries) => {
    try {
      unpack(archiveOf(entries));
    } catch {
      // What it has written so far must be safe too.
    }
    expect(outside()).toEqual(before);
    expect(fs.statSync(join(root, "secret"))).toMatchObject({ nlink: 1, size: 4 });
    for (const link of pathsIn(folder).filter((path) => fs.lstatSync(path).isSymbolicLink() && fs.existsSync(path))) {
      expect(`${fs.realpathSync.native(link)}/`.startsWith(`${node}/`)).toBe(true);
      links++;
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
  expect(links).toBeGreaterThan(5);
});

test("a link that is already in the output folder is never followed", () => {
  const { root } = setUp();
  const output = new OutputFolder(join(root, "out"));
  for (const node of ["set-aside", "placed"]) {
    fs.mkdirSync(join(output.root, node), { recursive: true });
    fs.symlinkSync(root, join(output.root, node, "etc"));
    if (node === "set-aside") output.setAside(`${node}/etc/secret`);
    fs.writeFileSync(join(root, "new"), "theirs");
    output.place(`${node}/etc/secret`, join(root, "new"));
    expect(fs.readFileSync(join(output.root, node, "etc/secret"), "utf8")).toBe("theirs");
    expect(fs.readFileSync(join(root, "secret"), "utf8")).toBe("mine");
  }
});
