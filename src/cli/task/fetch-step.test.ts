import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { addFetchStep, fetchedPathsOf, releaseCommand } from "./fetch-step.js";

const podWith = (fields = {}) => ({ containers: [{ name: "task", command: ["true"], ...fields }] });

test("any path can be read back, and a second call adds to the one step", () => {
  const path = fc.string({ unit: fc.constantFrom(..."$$(a)'\"\\\n é#") }).map((text) => `/x${text}`);
  const property = fc.property(path, (path) => {
    const pod = podWith();
    addFetchStep(pod, [path]);
    addFetchStep(pod, ["/other", path]);
    expect(fetchedPathsOf(pod)).toEqual([path, "/other"]);
    expect([pod.containers[0].command.length, pod.volumes.length, pod.containers[0].volumeMounts.length]).toEqual([
      5, 1, 1,
    ]);
  });
  fc.assert(property, { seed: 1 });
});

test.for([[""], ["/"], ["."], ["../x"], ["/a/../b"], ["/a", "a/"]])("refuses %j", (paths) => {
  expect(() => addFetchStep(podWith(), paths)).toThrow(/^--fetch /);
});

/** Runs the step on this machine, with a folder of its own in place of the volume. */
function startStep(script, { onTestFinished }) {
  const root = mkdtempSync(join(tmpdir(), "step-"));
  const volume = join(root, "volume");
  mkdirSync(volume);
  // As a container that has been restarted finds it.
  for (const name of ["done", "problem"]) writeFileSync(join(volume, name), "");
  const pod = podWith({ command: ["sh", "-c", script], terminationMessagePath: join(root, "message") });
  addFetchStep(pod, ["/a"]);
  const argsOf = (command) => command.slice(1).map((word) => word.replaceAll("/.clusterjob-fetch", volume));
  const args = argsOf(pod.containers[0].command).map((word) => word.replaceAll("$$", "$"));
  const child = spawn("sh", args, { cwd: root });
  onTestFinished(() => {
    child.kill();
    rmSync(root, { recursive: true });
  });
  const message = () => (existsSync(join(root, "message")) ? readFileSync(join(root, "message"), "utf8") : "");
  return {
    child,
    has: (name) => existsSync(join(root, name)),
    release: (problem) => execFileSync("sh", argsOf(releaseCommand(problem))),
    ended: once(child, "exit").then(([code]) => [code, message()]),
  };
}

const PATIENT = { timeout: 30_000 };

test.concurrent.for([
  ["exit 0", "", [0, ""]],
  ["exit 0", "-no $(such) path", [74, "-no $(such) path\n"]],
  ["echo own > message; exit 3", "no such path", [3, "own\nno such path\n"]],
  ["kill -9 $$$$", "", [137, ""]],
  ["read code; exit $code", "", [5, ""]],
])("after `%s` and the problem '%s'", async ([script, problem, end], context) => {
  const step = startStep(script, context);
  step.child.stdin.end("5\n");
  await context.expect.poll(() => step.has("volume/ready"), PATIENT).toBe(true);
  step.release(problem);
  context.expect(await step.ended).toEqual(end);
});

const trapping = (code) => `trap 'sleep 0.2; exit ${code}' TERM; touch began; while :; do sleep 0.1; done`;

test.concurrent.for([
  [trapping(7), "began", [7, ""]],
  [trapping(0), "began", [74, "Stopped before the files were fetched.\n"]],
  ["touch began; exec sleep 100", "began", [143, ""]],
  ["true", "volume/ready", [74, "Stopped before the files were fetched.\n"]],
])("SIGTERM ends the step, and never as a success: %#", async ([script, sign, end], context) => {
  const step = startStep(script, context);
  await context.expect.poll(() => step.has(sign), PATIENT).toBe(true);
  step.child.kill("SIGTERM");
  context.expect(await step.ended).toEqual(end);
});
