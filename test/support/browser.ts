import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { describeUnless } from "./describe-unless.js";

const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
const executablePath = process.env.CHROMIUM || onPath.find((path) => existsSync(path));

/** A suite that needs Chromium. Without it, it is skipped with a notice, except in CI, where it fails. */
export function describeInBrowser(name: string, body: () => void): void {
  describeUnless(executablePath ? undefined : "chromium is not on PATH, and CHROMIUM is not set", name, body);
}

export function launchBrowser() {
  // The browser itself should contact nobody either.
  const quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--no-first-run", ...quiet] });
}
