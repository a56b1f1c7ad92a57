import { stripVTControlCharacters } from "node:util";
import { Command } from "commander";
import fc from "fast-check";
import stringWidth from "string-width";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { NOTES_ANNOTATION } from "../../api/names.js";
import { notesOf, withNote } from "../../api/notes.js";
import { countNodes, nodesIn, writeResults } from "../../run/status/results.js";
import { awaitedSteps } from "./awaited.js";
import { reportWithHistory } from "./history.js";
import { chunks } from "./layout.js";
import { changesOf } from "./live/changes.js";
import { pictureOf } from "./live/picture.js";
import { TimeLeft } from "./live/time-left.js";
import { reportOf, serializeReport } from "./report.js";
import { coloured, plain, WORST_FIRST } from "./states.js";
import { summaryOf } from "./summary.js";
import { detailOf } from "./tables.js";

const program = new Command("clusterjob");
const CONTROL = /[^\P{Cc}\n]|[\u202a-\u202e]/u;

function sceneOf(count, resultOf, { groupSize = count, name = "run", ...status } = {}) {
  const results = new Map(Array.from({ length: count }, (_, at) => [`${name}-n${at}`, resultOf(at)]));
  const nodeGroups = chunks([...results.keys()], groupSize).map((nodes, at) => ({ name: `${name}-${at}`, nodes }));
  const run = {
    metadata: { name, namespace: "default" },
    spec: { attempt: 1, jobTemplate: { spec: { template: { spec: { containers: [{ name: "task" }] } } } } },
    status: {
      phase: "Running",
      nodeGroups,
      nodeCounts: countNodes(results),
      results: writeResults(results, 1e6),
      ...status,
    },
  };
  return { run, now: 0, msLeft: 90_000, failures: nodesIn(results, "Failed"), warnings: [], steps: [] };
}

const pieces = [
  "a",
  " ",
  "long-".repeat(12),
  "漢字",
  "😀",
  "❤️",
  "e\u0301",
  "\n",
  "\r",
  "\t",
  "\x1b[2J",
  "\x1b]0;x\x07",
  "\x9b",
  "\u202e",
];
const text = fc.string({ unit: fc.constantFrom(...pieces), maxLength: 6 });
const result = fc.record({ state: fc.constantFrom(...WORST_FIRST), reason: text, message: text });
const scenes = fc
  .tuple(
    fc.nat(60),
    fc.array(result, { minLength: 1, maxLength: 8 }),
    fc.record({ groupSize: fc.integer({ min: 1, max: 60 }), name: text, reason: text, message: text }),
  )
  .map(([count, results, options]) => sceneOf(count, (at) => results[at % results.length], options));

function expectToFit(lines, width, height) {
  expect(lines.length).toBeLessThanOrEqual(height);
  expect(lines.filter((line) => stringWidth(line) > width || /\p{Cc}/u.test(line))).toEqual([]);
}

it("never draws outside the terminal", () => {
  fc.assert(
    fc.property(scenes, fc.integer({ min: 1, max: 160 }), fc.nat(40), (scene, width, height) =>
      expectToFit(pictureOf(scene, width, height, plain), width, height),
    ),
    { seed: 1 },
  );
});

it("lets no control sequence through, and keeps data exact", () => {
  fc.assert(
    fc.property(scenes, ({ run }) => {
      const [json, yaml] = ["json", "yaml"].map((format) => serializeReport(reportOf(run), format));
      expect([summaryOf(run, program), detailOf(run, program), ...changesOf(run), json, yaml].join("")).not.toMatch(
        CONTROL,
      );
      expect(JSON.parse(json)).toEqual(reportOf(run));
      expect(parse(yaml)).toEqual(reportOf(run));
    }),
    { seed: 1, numRuns: 40 },
  );
});

it.each([5000, 500, 1])("shows the one failure among 5,000 nodes in groups of %i", (groupSize) => {
  const resultOf = (at) => (at === 3210 ? { state: "Failed", message: "disk full" } : { state: "Succeeded" });
  const scene = sceneOf(5000, resultOf, { groupSize, name: "漢".repeat(60) });
  const lines = pictureOf(scene, 80, 23, plain);
  expectToFit(lines, 80, 23);
  expect(lines.join("\n")).toMatch(/1m 30s left.*✓✗✓.*✗ 1 failed.*the worst of \d+ nodes.*disk full/s);
  expect(detailOf(scene.run, program).split("\n").length).toBeLessThan(24);
});

it("names a few nodes, and says what holds up the run and each node, with or without colour", () => {
  const results = [{ state: "Succeeded" }, { state: "Running", reason: "ImagePullBackOff" }, { state: "Waiting" }];
  const scene = sceneOf(3, (at) => results[at], { reason: "Suspended" });
  const picture = pictureOf(scene, 80, 23, plain).join("\n");
  expect(picture).toMatch(/✓ run-n0 +● run-n1 +· run-n2.*Suspended\n● run-n1 +ImagePullBackOff/s);
  expect(stripVTControlCharacters(pictureOf(scene, 80, 23, coloured).join("\n"))).toBe(picture);
});

it.each([
  ["AwaitingApproval", "clusterjob approve run -n default"],
  ["Suspended", "clusterjob resume run -n default"],
  ["Restored", "clusterjob resume run -n default"],
  ["TooManyUnavailable", "kubectl get nodes"],
])("names the whole command for %s, however narrow the terminal", (reason, command) => {
  const scene = sceneOf(2, () => ({ state: "Waiting" }), { reason });
  const elsewhere = new Command("clusterjob").setOptionValue("kubeconfig", `/${"folder/".repeat(9)}config`);
  const whole = `${command} --kubeconfig ${elsewhere.opts().kubeconfig}`;
  expect(detailOf(scene.run, elsewhere)).toContain(whole);
  for (const width of [30, 80, 200]) {
    const lines = pictureOf({ ...scene, steps: awaitedSteps(scene.run, elsewhere) }, width, 23, plain);
    expectToFit(lines, width, 23);
    expect(lines.join("\n").replaceAll("\\\n", "")).toContain(whole);
  }
});

it("does not ask again for an approval that no controller has seen yet", () => {
  const { run } = sceneOf(2, () => ({ state: "Waiting" }), { reason: "AwaitingApproval", observedGeneration: 1 });
  run.metadata.generation = 2;
  expect([awaitedSteps(run, program), changesOf(run)]).toEqual([[], []]);
  expect(detailOf(run, program)).toMatch(/No controller has picked.*status run --watch --standalone/s);
  expect(detailOf(run, program)).not.toContain("clusterjob approve");
  run.spec.maintenance = { drain: {} };
  expect(detailOf(run, program)).not.toContain("--standalone");
});

it("leaves a pause out of the time left", () => {
  const after = (done, reason) => sceneOf(4, (at) => ({ state: at < done ? "Succeeded" : "Waiting" }), { reason }).run;
  const timeLeft = new TimeLeft();
  expect(timeLeft.observe(after(0), 0)).toBeUndefined();
  expect(timeLeft.observe(after(1), 10_000)).toBe(30_000);
  expect(timeLeft.observe(after(1, "Suspended"), 12_000)).toBeUndefined();
  expect(timeLeft.observe(after(1), 900_000)).toBe(28_000);
});

it("shows each node's step of maintenance", () => {
  const steps = ["Checking", "Draining", "RunningTask", "Rebooting", "Rebooting"];
  const scene = sceneOf(5, (at) => ({ state: "Running", reason: steps[at], message: at === 1 ? "db/0" : undefined }));
  expect(pictureOf(scene, 80, 24, plain).slice(-4).sort()).toEqual([
    "● run-n0  Checking",
    "● run-n1  Draining: db/0",
    "● run-n2  RunningTask",
    "● run-n3, run-n4  Rebooting",
  ]);
  expect(detailOf(scene.run, program)).toMatch(/run-n1 +Running +Draining: db\/0/);
  const before = sceneOf(5, (at) => ({ state: "Running", reason: at === 2 ? "Draining" : steps[at] }));
  expect(changesOf(scene.run, before.run)).toEqual(["[0/5] Running on run-n2 (RunningTask)"]);
});

it("shows checks, verification and failed hooks, as text", () => {
  const verifying = { state: "Running", reason: "Verifying", message: "verify exited with 1." };
  const scene = sceneOf(2, (at) => (at === 0 ? verifying : { state: "Waiting" }), {
    reason: "WaitingForHealth",
    progress: { health: { checks: [{ name: "shop", state: "Unhealthy", message: "down\x1b[2J" }] } },
    hooks: [{ name: "chat", event: "AwaitingApproval", attempt: 1, state: "Failed", message: "It exited with 7." }],
  });
  scene.run.spec.healthChecks = [{ name: "shop" }, { name: "added" }];
  const failedHook = "✗ Hook chat, for AwaitingApproval: failed: It exited with 7.";
  for (const text of [
    detailOf(scene.run, program),
    summaryOf(scene.run, program),
    pictureOf(scene, 100, 30, plain).join("\n"),
  ]) {
    expect(text).toContain(
      `✗ Health check shop: unhealthy: down\n· Health check added: not checked yet\n${failedHook}`,
    );
    expect(text).toContain("Verifying: verify exited with 1.");
  }
  expect(changesOf(scene.run)).toContain(`[0/2] ${failedHook}`);
  expect(changesOf(scene.run, scene.run)).toEqual([]);
});

const entryOf = (node, more) => ({
  node,
  attempt: 1,
  state: "Succeeded",
  start: 0,
  end: 1000,
  template: "t1",
  ...more,
});

it("names the slowest nodes, and those whose output was left out", () => {
  const { run } = sceneOf(50, () => ({ state: "Succeeded" }));
  const special = [{ missing: "NoAnswer" }, { logs: [{ hash: "dropped" }] }, { logs: [{ hash: "kept" }] }];
  const entries = new Map(
    run.status.nodeGroups[0].nodes.map((node, at) => [node, [entryOf(node, { end: (at + 1) * 1000, ...special[at] })]]),
  );
  const detail = detailOf(run, program, { entries, outputs: new Map([["kept", ""]]) });
  expect(detail).toContain("median 25s, shortest 1s");
  expect(detail).toContain("run-n49 (50s), run-n48 (49s), run-n47 (48s)");
  expect(detail).toMatch(/1 node: run-n0\n.*did not answer.*\n.*1 node: run-n1\n.*8 MiB/);
  expect(detail).not.toContain("Templates");
  expect(detailOf(run, program, { entries: new Map(), outputs: new Map() })).toBe(detailOf(run, program));
});

it("takes no entry for the result of a node that status shows as running", () => {
  const { run } = sceneOf(1, () => ({ state: "Running" }), { attempt: 2 });
  const entries = new Map([["run-n0", [entryOf("run-n0", { state: "Failed" }), entryOf("run-n0", { attempt: 2 })]]]);
  const [node] = reportWithHistory(run, { entries, outputs: new Map() }).nodes;
  expect(node).toMatchObject({ earlier: [{ attempt: 1, state: "Failed" }] });
  expect(node).not.toHaveProperty("endTime");
});

it("still names the creator once the notes are full, and nobody if they are mangled", () => {
  const { run } = sceneOf(1, () => ({ state: "Running" }));
  for (let at = 0; at < 100; at++) {
    const note = { action: at === 0 ? "create" : "skip", user: `user-${at}`, time: "", detail: "x".repeat(9999) };
    run.metadata.annotations = withNote(run, note);
  }
  expect([reportWithHistory(run).createdBy, notesOf(run).at(-1).user]).toEqual(["user-0", "user-99"]);
  expect(run.metadata.annotations[NOTES_ANNOTATION].length).toBeLessThan(16_384);
  run.metadata.annotations[NOTES_ANNOTATION] = "[1]";
  expect(reportWithHistory(run).createdBy).toBeUndefined();
});
