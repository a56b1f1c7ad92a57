import { openSync } from "node:fs";
import { createInterface } from "node:readline/promises";
import { ReadStream } from "node:tty";
import { type Client, isForbidden, UserError } from "../../kit/index.js";
import type { RunManifest } from "../input/manifest.js";
import { previewRun } from "../plan/preview.js";
import { plural } from "../view/wording.js";

/** The terminal to read an answer from, if there is one. With `-f -`, standard input is already used for the file. */
function terminalInput(): ReadStream | undefined {
  if (!process.stderr.isTTY) return undefined;
  if (!process.stdin.readableEnded) return process.stdin.isTTY ? process.stdin : undefined;
  return new ReadStream(openSync(process.platform === "win32" ? "\\\\.\\CONIN$" : "/dev/tty", "r"));
}

async function describeNodes(client: Client, manifest: RunManifest): Promise<string> {
  try {
    const { waiting = 0, skipped = 0 } = (await previewRun(client, manifest)).status?.nodeCounts ?? {};
    return `${plural(waiting, "node")}${skipped > 0 ? ` (${skipped} more skipped)` : ""}`;
  } catch (error) {
    if (!isForbidden(error)) throw error;
    return "every selected node (you may not count them)";
  }
}

function describeAction({ spec: { maintenance } }: RunManifest): string {
  if (maintenance?.drain) return "Drain and run on";
  return maintenance?.cordon ? "Cordon and run on" : "Run on";
}

/** On a terminal, says where the task would run, and throws unless the user agrees. */
export async function confirmRun(client: Client, manifest: RunManifest): Promise<void> {
  const input = terminalInput();
  if (!input) return;
  const place = `context ${client.context}, namespace ${manifest.metadata.namespace}`;
  const question = `${describeAction(manifest)} ${await describeNodes(client, manifest)} in ${place}? [y/N] `;
  const prompt = createInterface({ input, output: process.stderr });
  const closed = new Promise<string>((resolve) => prompt.once("close", () => resolve("")));
  const answer = await Promise.race([prompt.question(question).catch(() => ""), closed]);
  prompt.close();
  if (input !== process.stdin) input.destroy();
  if (!/^y(es)?$/i.test(answer.trim())) throw new UserError("Nothing was started. Answer y, or pass --yes.");
}
