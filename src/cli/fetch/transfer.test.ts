import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { ConnectionError } from "../../kit/core/errors.js";
import { OutputFolder } from "./node-folder.js";
import { PodFetcher } from "./pod-fetcher.js";
import { transfer } from "./transfer.js";

function tempFolder() {
  const root = fs.mkdtempSync(join(tmpdir(), "transfer-"));
  onTestFinished(() => fs.rmSync(root, { recursive: true }));
  return root;
}

/** Runs the command on this machine. `alter` turns each chunk into those to deliver. */
const locally =
  (alter = (chunk) => [chunk], cwd = ".") =>
  async ({ command: [program, ...args], stdin, onOutput }) => {
    const child = spawn(program, args, { cwd });
    stdin.pipe(child.stdin).on("error", () => {});
    const ended = Promise.all([once(child, "close"), text(child.stderr)]);
    for await (const chunk of child.stdout) for (const piece of alter(chunk)) onOutput(piece);
    const [[exitCode], stderr] = await ended;
    return { exitCode, stderr };
  };

describe.skipIf(process.platform !== "linux")("with this machine's tools", () => {
  test.for(["", "a\nb", "x".repeat(100)])("a file arrives however its bytes are cut: %#", async (content) => {
    const root = tempFolder();
    fs.writeFileSync(join(root, "file"), content);
    const exec = locally((chunk) => [...chunk].map((byte) => Buffer.of(byte)));
    await transfer({ exec, path: join(root, "file"), to: join(root, "copy"), warn: expect.fail });
    expect(fs.readFileSync(join(root, "copy"), "utf8")).toBe(content);
  });

  test.for(["logs/log", "logs"])("%s arrives although the log grows as it is read", async (path) => {
    const root = tempFolder();
    const log = join(root, "logs/log");
    const content = "line\n".repeat(400_000);
    fs.mkdirSync(join(root, "logs"));
    fs.writeFileSync(log, content);
    const exec = locally((chunk) => {
      if (chunk.includes("line")) fs.appendFileSync(log, "more".repeat(chunk.length));
      return [chunk];
    });
    await transfer({ exec, path: join(root, path), to: join(root, "copy"), warn() {} });
    expect(fs.readFileSync(join(root, path === "logs" ? "copy/log" : "copy"), "utf8") === content).toBe(true);
  });

  test.for(["-", "-rf"])("%s is a name, and not an option", async (path) => {
    const root = tempFolder();
    fs.writeFileSync(join(root, path), "content");
    await transfer({ exec: locally(undefined, root), path, to: join(root, "copy"), warn: expect.fail });
    expect(fs.readFileSync(join(root, "copy"), "utf8")).toBe("content");
  });

  test("a device and a link to nothing are refused", async () => {
    const root = tempFolder();
    fs.symlinkSync("absent", join(root, "link"));
    const fetch = (path) => transfer({ exec: locally(), path, to: join(root, "copy"), warn() {} });
    await expect(fetch("/dev/zero")).rejects.toThrow("not a file or folder");
    await expect(fetch(join(root, "link"))).rejects.toThrow("No such file or directory");
  });
});

const sending =
  (output) =>
  async ({ onOutput }) => {
    onOutput(Buffer.from(output));
    return { exitCode: 0, stderr: "" };
  };

test.for([
  [`file 644 0 200\n${"x".repeat(100)}`, "cut short"],
  ["x".repeat(200), "neither a file nor a folder"],
])("exit code 0 does not make a transfer whole: %#", async ([output, message]) => {
  const fetch = transfer({ exec: sending(output), path: "/a", to: join(tempFolder(), "copy"), warn() {} });
  await expect(fetch).rejects.toThrow(message);
});

test("pods in the queue are kept waiting, and a transfer that breaks is repeated", async () => {
  const root = tempFolder();
  const nodes = Array.from({ length: 100 }, (_, index) => `n${index}`);
  const seen = Object.fromEntries(nodes.map((node) => [node, { visits: 0, transfers: 0, released: undefined }]));
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  async function exec({ name }, { command, stdin, onOutput }) {
    if (stdin) {
      seen[name].transfers++;
      await opened;
      onOutput(Buffer.from(`file 644 0 1\n${name}${command.at(-1)}`));
      if (name === "n0" && seen[name].transfers === 1) throw new ConnectionError("lost");
    } else if (onOutput) {
      seen[name].visits++;
      onOutput(Buffer.from("1\n"));
    } else seen[name].released = fs.readFileSync(join(root, name, "a"), "utf8");
    return { exitCode: 0, stderr: "" };
  }
  const podFetcher = new PodFetcher({
    client: { exec },
    paths: ["/a"],
    prefix: [],
    output: new OutputFolder(root),
    partial: root,
  });
  const all = nodes.map((node) =>
    podFetcher.collect({ node, pod: { name: node } }, { arrived: 0, problems: [] }, new AbortController().signal),
  );
  await expect.poll(() => nodes.every((node) => seen[node].visits >= 3), { timeout: 30_000 }).toBe(true);
  expect(nodes.filter((node) => seen[node].transfers > 0)).toHaveLength(16);
  open();
  await Promise.all(all);
  expect(nodes.map((node) => seen[node].released)).toEqual(nodes);
  expect([seen.n0.transfers, fs.readdirSync(root).length]).toEqual([2, nodes.length]);
});
