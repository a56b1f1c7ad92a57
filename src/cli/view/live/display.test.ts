import { PassThrough } from "node:stream";
import { expect, it, onTestFinished, vi } from "vitest";
import { openDisplay } from "./display.js";

const ERASE_LINE = "\x1b[2K";

it("keeps a warning above the live picture, where no later frame erases it", () => {
  let written = "";
  const write = (text) => (written += text);
  const terminal = Object.assign(new PassThrough(), { isTTY: true, columns: 80, rows: 24, write });
  const printError = vi.spyOn(console, "error").mockImplementation((line) => write(`${line}\n`));
  vi.stubEnv("TERM", "xterm");
  onTestFinished(() => {
    printError.mockRestore();
    vi.unstubAllEnvs();
  });
  const run = { metadata: { name: "patch" }, spec: { attempt: 1 } };
  const scene = { run, now: 0, failures: [], warnings: [], steps: [] };

  const display = openDisplay(terminal);
  display.show(scene);
  console.error("warning: disk full");
  display.show(scene);
  display.close();

  const [before, after] = written.split("warning: disk full\n");
  expect(before).toContain(ERASE_LINE);
  expect(after).toContain("patch");
  expect(after).not.toContain(ERASE_LINE);
  expect(console.error).toBe(printError);
});
