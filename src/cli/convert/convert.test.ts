import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { parse } from "yaml";
import { convertObject } from "./convert.js";
import { splitScript } from "./endless-wait.js";
import { printConverted } from "./print.js";

const work = { name: "work", image: "busybox:1.36", command: ["sysctl", "-w", "a=1"] };
const pause = { name: "pause", image: "registry.k8s.io/pause:3.10" };
const shell = (script) => ({ ...work, command: ["sh", "-c"], args: [script] });
const object = (apiVersion, kind, spec) => ({ apiVersion, kind, metadata: { name: "x" }, spec });
const daemonSet = (spec = {}, pod: object = { initContainers: [work], containers: [pause] }) =>
  object("apps/v1", "DaemonSet", { template: { spec: pod }, ...spec });
const broadcastJob = (spec = {}, pod = {}) =>
  object("apps.kruise.io/v1beta1", "BroadcastJob", { template: { spec: { containers: [work], ...pod } }, ...spec });
const plan = (spec = {}) =>
  object("upgrade.cattle.io/v1", "Plan", {
    concurrency: 2,
    nodeSelector: {},
    version: "v1+k3s1",
    upgrade: { image: "up" },
    ...spec,
  });

function convert(source) {
  const before = structuredClone(source);
  const { converted, notes } = convertObject(source);
  expect(source).toEqual(before);
  const { spec, metadata } = JSON.parse(JSON.stringify(converted ?? {}));
  const run = spec?.clusterJobTemplate?.spec ?? spec;
  return { metadata, spec, run, pod: run?.jobTemplate.spec.template.spec, notes: notes.join("\n") };
}

describe("a script's closing wait", () => {
  it.each([
    ["a; sleep infinity", "a"],
    ["a && exec /bin/sleep inf", "a"],
    ["a\nb\ntail -f /dev/null # stay\n\n# end\n", "a\nb\n"],
    ["a && \\\n  sleep 365d", "a"],
    ["a \\\n  && sleep 3600", "a"],
    ["a &&\n  sleep infinity", "a"],
    ["find . -exec a {} \\;\nsleep infinity", "find . -exec a {} \\;"],
    ["a; while true; do sleep 5; done", "a"],
    ["a\nwhile :\ndo\n  echo idle\n  sleep 60 & wait $!\ndone\n", "a\n"],
    ["trap : TERM INT; sleep infinity & wait", ""],
    ["sleep 60", ""],
    ["trap 'exit 0' TERM; sleep infinity & wait", ""],
    ["trap : TERM && a && sleep infinity", "trap : TERM && a"],
    ["trap undo TERM; sleep infinity & wait", "trap undo TERM"],
    ["a # then; sleep infinity", undefined],
    ["a || # on failure\n  sleep infinity", undefined],
    ["a && # on success\n  sleep infinity", undefined],
    ["a ||\n# on failure\nsleep infinity", undefined],
    ["a # why\nsleep infinity", "a # why"],
    ["a; sleep 60", undefined],
    ["a || sleep infinity", undefined],
    ["a ||\n  sleep infinity", undefined],
    ["server &\nsleep infinity", undefined],
    ["nice \\\n  sleep infinity", undefined],
    ["while true; do a; sleep 3600; done", undefined],
    ["while true; do echo 1 > /proc/x; sleep 3600; done", undefined],
    ["echo 'a; sleep infinity'", undefined],
    ["a\n# sleep infinity", undefined],
    ["sleep infinity; a", undefined],
  ])("of %j leaves %j", (script, expected) => {
    expect(splitScript(script)?.work).toBe(expected);
  });
});

describe("a DaemonSet", () => {
  const first = { ...work, name: "first" };
  const nsenter = (script) => ({ ...work, command: ["nsenter", "-t", "1", "-m", "--", "bash", "-ec", script] });
  it.each([
    [{ initContainers: [work], containers: [pause], restartPolicy: "Always" }, { containers: [work] }],
    [
      { initContainers: [first, work], containers: [{ ...pause, image: "busybox", command: ["sleep", "infinity"] }] },
      { initContainers: [first], containers: [work] },
    ],
    [{ containers: [shell("a; sleep infinity")] }, { containers: [shell("a")] }],
    [{ containers: [nsenter("a; sleep infinity")] }, { containers: [nsenter("a")] }],
  ])("ends when its work is done: %#", (pod, expected) => {
    expect(convert(daemonSet({}, pod)).pod).toEqual(expected);
  });

  it.each([
    [{ name: "work", image: "example.com/tune-and-pause:1" }],
    [{ ...work, command: ["/set-up-then-exec", "sh", "-c", "sleep infinity"] }],
  ])("keeps a container that may work before it waits: %#", (container) => {
    const containers = [container, { ...pause, image: "rancher/mirrored-pause:3.6" }];
    expect(convert(daemonSet({}, { initContainers: [first], containers })).pod.containers).toEqual([container]);
  });

  it.each([
    ["server &\necho started\nsleep inf", "background"],
    ["if done; then sleep infinity; fi\na\nsleep inf", "another endless wait"],
    ["if done; then\n  while :; do sleep 9; done\nfi\na\nsleep inf", "another endless wait"],
    ["prune; sleep 86400", "ClusterCronJob"],
    ["trap undo TERM; a; sleep inf & wait", "trap for a signal"],
    ["a\necho done\nsleep inf", "set -e"],
    ["a; echo done; sleep inf", "set -e"],
  ])("warns that %j works differently without its wait", (script, warning) => {
    expect(convert(daemonSet({}, { containers: [shell(script)] })).notes).toContain(warning);
  });

  it.each([
    shell("a >/dev/null 2>&1 && b &> log && sleep inf\n"),
    shell("#!/bin/sh\n# why\na \\\n  --flag\nsleep inf\n"),
    shell("set -euo pipefail\na &\nwait $!\nsleep 5\nb\nsleep inf"),
    nsenter("a; b; sleep inf"),
  ])("has no such warning for a sound script: %#", (container) => {
    const { notes } = convert(daemonSet({}, { containers: [container] }));
    expect(notes.match(/^Container work .*/gm)).toEqual([expect.stringContaining("no longer ends with")]);
  });

  it("runs a startup-script image's script once, on the node", () => {
    const container = {
      name: "s",
      image: "example.com/startup-script:v2",
      env: [{ name: "STARTUP_SCRIPT", value: "a" }],
    };
    const { pod } = convert(daemonSet({}, { containers: [container] }));
    expect(pod.containers[0].command.join(" ")).toMatch(/^nsenter .* -- bash -c \$\(STARTUP_SCRIPT\)$/);
  });

  it.each([
    [{ initContainers: [first], containers: [work] }, "real daemon"],
    [{ containers: [pause] }, "only wait"],
    [{ initContainers: [{ ...work, restartPolicy: "Always" }], containers: [pause] }, "sidecar work"],
    [{ containers: [{ ...shell("sleep inf"), lifecycle: { postStart: { exec: { command: ["a"] } } } }] }, "postStart"],
  ])("is left alone if it has no task that ends: %#", (pod, cause) => {
    expect(convert(daemonSet({}, pod))).toMatchObject({ spec: undefined, notes: expect.stringContaining(cause) });
  });
});

describe("settings", () => {
  const rolling = (rollingUpdate) => ({ updateStrategy: { rollingUpdate } });
  const window = { days: ["0", "mo", "Monday"], startTime: "9pm", endTime: "23:30:00", timeZone: "Asia/Tokyo" };
  const restarts = { failurePolicy: { restartLimit: 3 } };
  it.each([
    [daemonSet(), { strategy: { maxParallel: 1 }, failureStrategy: "exit" }],
    [daemonSet(rolling({ maxUnavailable: "10%" })), { strategy: { maxParallel: "10%" } }],
    [daemonSet(rolling({ maxUnavailable: 0, maxSurge: 3 })), { strategy: { maxParallel: 3 } }],
    [daemonSet({ minReadySeconds: 9 }), { strategy: { batch: { size: 1 }, soakSeconds: 9 } }],
    [broadcastJob(restarts), { failureStrategy: "exit", jobTemplate: { spec: { backoffLimit: 0 } } }],
    [broadcastJob(restarts, { restartPolicy: "OnFailure" }), { jobTemplate: { spec: { backoffLimit: 3 } } }],
    [broadcastJob({ failurePolicy: { type: "Continue" } }), { failureStrategy: "keepgoing" }],
    [broadcastJob({ parallelism: "50%", paused: true }), { strategy: { maxParallel: "50%" }, suspend: true }],
    [broadcastJob({ parallelism: 0 }, { nodeName: "a" }), { suspend: true, nodeNames: ["a"] }],
    [broadcastJob({ completionPolicy: { ttlSecondsAfterFinished: 5 } }), { ttlSecondsAfterFinished: 5 }],
    [plan({ cordon: true }), { maintenance: { cordon: true }, strategy: { maxParallel: 2 } }],
    [
      plan({ drain: { timeout: "1m30s" } }),
      { maintenance: { drain: { timeoutSeconds: 90, deleteEmptyDirData: true } } },
    ],
    [
      plan({ drain: { timeout: 2e9, deleteLocalData: false } }),
      { maintenance: { drain: { timeoutSeconds: 2, deleteEmptyDirData: false } } },
    ],
    [
      plan({ drain: { podSelector: { matchLabels: { a: "b" } }, gracePeriod: 0, skipWaitForDeleteTimeout: 60 } }),
      {
        maintenance: {
          drain: {
            podSelector: { matchLabels: { a: "b" } },
            gracePeriodSeconds: 0,
            skipWaitForDeleteTimeoutSeconds: 60,
          },
        },
      },
    ],
    [
      plan({ drain: { podSelector: {}, gracePeriod: -1, skipWaitForDeleteTimeout: 0 } }),
      { maintenance: { drain: expect.toSatisfy((drain) => JSON.stringify(drain) === '{"deleteEmptyDirData":true}') } },
    ],
    [plan({ postCompleteDelay: "2m" }), { strategy: { batch: { size: 2 }, soakSeconds: 120 } }],
    [plan({ window }), { windows: [{ days: ["Sun", "Mon"], start: "21:00", end: "23:30", timeZone: "Asia/Tokyo" }] }],
  ])("carry over: %#", (source, expected) => {
    expect(convert(source).run).toMatchObject(expected);
  });

  it.each([
    ["host:5000/up", "host:5000/up:v1-k3s1"],
    ["up:2", "up:2"],
    ["up@sha256:00", "up@sha256:00"],
  ])("give a Plan's image %s as %s", (image, expected) => {
    expect(convert(plan({ upgrade: { image } })).pod.containers[0].image).toBe(expected);
  });

  it("do not start a Plan that ran nowhere", () => {
    const sources = [plan(), plan({ concurrency: null }), plan({ nodeSelector: null })];
    expect(sources.map((source) => convert(source).spec.suspend)).toEqual([undefined, true, true]);
  });

  it("shorten long names, and keep them apart", () => {
    const [a, b] = ["a", "b"].map((end) => convert({ ...daemonSet(), metadata: { name: "n".repeat(60) + end } }));
    expect(a.metadata.name).toHaveLength(52);
    expect(a.metadata.name).not.toBe(b.metadata.name);
  });
});

describe("nothing is dropped in silence", () => {
  function mapsIn(value) {
    if (typeof value !== "object") return [];
    return [...(Array.isArray(value) ? [] : [value]), ...Object.values(value).flatMap(mapsIn)];
  }

  it.each([
    daemonSet({ updateStrategy: { rollingUpdate: {} } }),
    broadcastJob({ completionPolicy: {}, failurePolicy: {} }),
    plan({
      drain: {},
      secrets: [{ name: "s" }],
      window: { startTime: "1", endTime: "2" },
      prepare: { image: "p", envs: [{ name: "A" }], volumes: [{ name: "v", source: "/a", destination: "/b" }] },
    }),
  ])("a new field anywhere in a $kind is named", (source) => {
    for (const index of mapsIn(source).keys()) {
      const changed = structuredClone(source);
      mapsIn(changed)[index].novelty = 1;
      let said: string;
      try {
        said = convert(changed).notes;
      } catch (error) {
        said = error.message;
      }
      expect(said).toMatch(/novelty has no equivalent|unknown field \S+novelty/);
    }
  });

  it.each([
    [plan({ channel: "https://example.com/stable" }), "spec.channel has no equivalent"],
    [plan({ channel: "https://example.com/stable", version: null }), "not converted: spec.upgrade.image has no tag"],
    [broadcastJob({ completionPolicy: { type: "Never" } }), "make it a NodeSetup"],
    [daemonSet({}, { containers: [shell("trap undo EXIT; a; sleep inf")] }), "EXIT trap"],
    [daemonSet({}, { containers: [{ ...shell("a; sleep inf"), readinessProbe: {} }] }), "readinessProbe"],
    [daemonSet({}, { containers: [work, { ...pause, image: "tuner", args: ["sleep", "inf"] }] }), "entrypoint"],
    [broadcastJob(), "skipNodes"],
    [daemonSet({}, { containers: [shell("a\nreboot\nsleep inf")] }), "awaitReboot"],
    [{ ...daemonSet(), metadata: { name: "x", uid: "1", finalizers: ["f"] } }, "uid, finalizers"],
  ])("%#: $1", (source, note) => {
    expect(convert(source).notes).toContain(note);
  });
});

it.each([
  [plan({ upgrade: null }), "Plan x: spec.upgrade is missing"],
  [plan({ version: 1.3 }), "spec.version must be a string"],
  [plan({ postCompleteDelay: "soon" }), 'spec.postCompleteDelay cannot be "soon"'],
  [plan({ window: { startTime: "25:00" } }), 'spec.window.startTime cannot be "25:00"'],
  [plan({ secrets: ["s"] }), "spec.secrets[0] must be a map"],
  [broadcastJob({ parallelism: -1 }), 'spec.parallelism cannot be "-1"'],
  [broadcastJob({ failurePolicy: { type: "Stop" } }), "one of FailFast, Continue, Pause"],
  [daemonSet({ template: null }), "spec.template is missing"],
  [broadcastJob({}, { nodeSelector: { gpu: null } }), "spec.template.spec.nodeSelector.gpu is blank"],
  [
    plan({ upgrade: { image: "up", volumes: [{ name: "host-root", source: "/opt", destination: "/opt" }] } }),
    "spec.upgrade.volumes: the name host-root is taken",
  ],
  [{ metadata: {} }, "apiVersion is missing"],
])("refuses a bad manifest: %#", (source, message) => {
  expect(() => convertObject(source)).toThrow(message);
});

it("prints control characters as escapes, which keep their value", async ({ onTestFinished }) => {
  const folder = await mkdtemp(join(tmpdir(), "convert-"));
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  onTestFinished(async () => {
    write.mockRestore();
    await rm(folder, { recursive: true });
  });
  const containers = [{ ...work, args: ["a\u009b31m\nb\u007f\u0085"] }];
  await writeFile(join(folder, "old.json"), JSON.stringify(broadcastJob({}, { containers })));
  await printConverted({ filename: [join(folder, "old.json")] });
  const printed = String(write.mock.lastCall?.[0]);
  expect(printed).toMatch(/^[\n -~]+$/);
  expect(parse(printed).spec.jobTemplate.spec.template.spec.containers).toEqual(containers);
});

it("leaves another project's Plan alone", () => {
  expect(convertObject({ ...plan(), apiVersion: "example.com/v1" })).toEqual({ notes: [] });
});
