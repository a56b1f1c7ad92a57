// Each test takes its expectation from the released build. Today's may add to it, but not take away.
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { devNull } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { parse } from "yaml";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { TRIGGER_ANNOTATION } from "../../src/api/names.js";
import { kubectl } from "../support/cli.js";
import { runManifest, useCluster } from "../support/cluster.js";
import { describeUnless } from "../support/describe-unless.js";
import { releaseUnavailable } from "../support/released.js";
import { findTool } from "../support/tools.js";
import { until, useBuilds } from "./builds.js";

const helm = await findTool("helm");

const missingFrom = (now, old) => old.filter((item) => !now.includes(item));

describeUnless(releaseUnavailable(), "the released interface", () => {
  const { released, today } = useBuilds();
  const fromBoth = (read) => Promise.all([released, today].map(read));

  it("keeps its CRDs' names, columns and fields, and demands nothing new", async () => {
    const [old, now] = await fromBoth(async ({ cli }) =>
      JSON.parse(await cli(["manifests", "--crds-only", "--output=json"])),
    );
    expect(now).toMatchObject({ apiVersion: old.apiVersion, kind: old.kind });
    const crds = old.items.filter(({ kind }) => kind === "CustomResourceDefinition");
    expect(crds).toHaveLength(2);
    for (const { metadata, spec } of crds) {
      const current = now.items.find((item) => item.metadata.name === metadata.name)?.spec;
      expect(current, metadata.name).toBeDefined();
      expect(missingFrom(namesIn(current), namesIn(spec))).toEqual([]);
      for (const { name, schema } of spec.versions) {
        const { openAPIV3Schema } = current.versions.find((version) => version.name === name).schema;
        expect([...breaksIn(schema.openAPIV3Schema, openAPIV3Schema, spec.names.kind)]).toEqual([]);
      }
    }
  });

  it("keeps its commands, arguments and flags", async () => {
    const commands = [[]];
    // The list grows as each command's help names its subcommands.
    for (const command of commands) {
      const [old, now] = await fromBoth(async ({ cli }) => readHelp(await cli([...command, "--help"])));
      const name = ["clusterjob", ...command].join(" ");
      // For an unknown command, --help prints the help of its parent.
      expect(`${now.usage} `).toContain(`${name} `);
      expect.soft(missingFrom(now.flags, old.flags), name).toEqual([]);
      expect.soft(now.arguments.length, name).toBeGreaterThanOrEqual(old.arguments.length);
      expect.soft(now.requiredArguments.length, name).toBeLessThanOrEqual(old.requiredArguments.length);
      expect(old.flags).toContain("--help");
      commands.push(...old.subcommands.map((subcommand) => [...command, subcommand]));
    }
    expect(commands).toContainEqual(["kit", "create", "api"]);
  });

  const chartValuesOf = ({ folder }) => parse(readFileSync(join(folder, "deploy/chart/values.yaml"), "utf8"));

  it("keeps its chart values and their defaults", () => {
    expect(chartValuesOf(today)).toMatchObject(chartValuesOf(released));
  });

  it.skipIf(!helm)("lets each chart value change what the chart renders", () => {
    const settings = settingsIn(chartValuesOf(released));
    const everyPart = settings.filter(([path]) => path.endsWith(".enabled")).map(([path]) => `--set=${path}=true`);
    const template = ["template", "release", "deploy/chart", "--kube-version=1.30.0", ...everyPart];
    const env = { ...process.env, KUBECONFIG: devNull };
    const render = (...flags) => execFileSync(helm, [...template, ...flags], { env, encoding: "utf8", maxBuffer: 1e8 });
    const unchanged = render();
    const ignored = settings.filter(([path, value]) => render(`--set=${path}=${otherThan(value)}`) === unchanged);
    expect(ignored).toEqual([]);
  });

  describe("on a cluster", () => {
    const cluster = useCluster({ controller: false });
    let fleet;
    beforeAll(async () => {
      // With one node that succeeds, one that fails and one that is skipped, a report has every key.
      fleet = await cluster.fleet({ a: {}, b: {}, c: { taints: [{ key: "dedicated", effect: "NoSchedule" }] } });
      fleet.script((node) => ({ exitCode: node === "a" ? 0 : 3, message: `on ${node}` }));
    });

    /** The released controller may need rights that today's has given up, so both act as the administrator. */
    async function startController(build) {
      const flags = ["--no-leader-elect", "--metrics-bind-address=127.0.0.1:0"];
      const controller = await build.startController(cluster.sandbox.kubeconfig, flags);
      onTestFinished(controller.stop);
      return controller;
    }

    it("keeps the keys and values of its JSON output", async () => {
      const outputs = [];
      for (const build of [released, today]) {
        const controller = await startController(build);
        const { kubeconfig } = cluster.sandbox;
        const json = async (args, code = 0) =>
          JSON.parse(await build.cli([...args, "-n", fleet.namespace, "--output=json"], { kubeconfig, code }));
        const task = ["report", "--image=busybox:1.36", `--selector=fleet=${fleet.namespace}`];
        // plan accepts these, although its help leaves them out.
        const flagsOfRun = ["--detach", "--dry-run", "--output-dir=unused", "--fail-on-skip", "--rm", "--yes"];
        outputs.push({
          dryRun: await json(["run", ...task, "--dry-run"]),
          plan: await json(["plan", ...task, ...flagsOfRun]),
          run: await json(["run", ...task], 1),
          status: await json(["status", "report"]),
          list: await json(["status"]),
        });
        const { code } = await kubectl(cluster.sandbox, ["delete", "clusterjob", "report", "-n", fleet.namespace]);
        expect(code).toBe(0);
        await controller.stop();
      }
      const [old, now] = outputs;
      expect(old.status.nodes.map(({ state }) => state)).toEqual(["Succeeded", "Failed", "Skipped"]);
      expect(now).toMatchObject(old);
    });

    /** Gives every metric a sample: there is a failed run, a run in flight, and a cron job that has succeeded. */
    async function scrapeAtWork(build) {
      const { output, stop } = await startController(build);
      const { client } = cluster.sandbox;
      const failed = await fleet.submit({ executor: "Pod" }, { name: randomUUID() });
      const busy = await cluster.fleet(1);
      busy.hold();
      await busy.submit({ executor: "Pod" });
      const { spec } = runManifest({ executor: "Pod", nodeNames: [fleet.full("a")] });
      await client.create(ClusterCronJob, {
        metadata: { name: randomUUID(), namespace: fleet.namespace, annotations: { [TRIGGER_ANNOTATION]: "now" } },
        spec: { schedule: "@daily", suspend: true, clusterJobTemplate: { spec } },
      });
      await failed.ended();
      const { address } = JSON.parse(output.stderr.split("\n").find((line) => line.includes('"/metrics"')));
      async function scrape() {
        const text = await (await fetch(`http://127.0.0.1:${address.port}/metrics`)).text();
        // The metrics of Node.js itself come and go with what the process is doing.
        return text.match(/^(# TYPE )?clusterjob_.*/gm).join("\n");
      }
      return { stop, scrape };
    }

    it("keeps its metrics' names, types and labels", async () => {
      const first = await scrapeAtWork(released);
      const old = await until(async () => {
        const text = await first.scrape();
        const names = text.match(/(?<=^# TYPE )\w+/gm);
        return names.every((name) => new RegExp(`^${name}(_count)?[ {]`, "m").test(text)) && seriesIn(text);
      });
      await first.stop();
      expect(old).toContain("clusterjob_runs{phase}");

      const { scrape } = await scrapeAtWork(today);
      await expect.poll(async () => missingFrom(seriesIn(await scrape()), old), { timeout: 30_000 }).toEqual([]);
    });
  });
});

/** What kubectl and other clients know a CRD by. */
function namesIn({ scope, names, versions }) {
  const served = versions.filter((version) => version.served);
  return [
    `scope ${scope}`,
    ...Object.entries(names).flatMap(([key, values]) => [values].flat().map((value) => `${key} ${value}`)),
    ...served.flatMap(({ name, subresources = {}, additionalPrinterColumns = [] }) => [
      `version ${name}`,
      ...Object.keys(subresources).map((subresource) => `${name} subresource ${subresource}`),
      ...additionalPrinterColumns.map((column) => `${name} column ${column.name}`),
    ]),
  ];
}

const FIXED = ["type", "default", "x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-map-type"];
const ALLOWANCES = ["nullable", "x-kubernetes-int-or-string", "x-kubernetes-preserve-unknown-fields"];
const LOWER_LIMITS = ["minimum", "minLength", "minItems", "minProperties"];
const UPPER_LIMITS = ["maximum", "maxLength", "maxItems", "maxProperties"];

/** Each way in which the schema `now` refuses, drops or changes what `old` accepted. CEL rules are not compared. */
function* breaksIn(old, now, path) {
  if (!now) return yield `${path} is gone`;
  const differs = (key) => !isDeepStrictEqual(old[key], now[key]);
  const broken = [
    ...FIXED.filter(differs),
    ...ALLOWANCES.filter((key) => old[key] && !now[key]),
    ...["pattern", "format"].filter((key) => now[key] && differs(key)),
    ...LOWER_LIMITS.filter((key) => now[key] > (old[key] ?? -Infinity)),
    ...UPPER_LIMITS.filter((key) => now[key] < (old[key] ?? Infinity)),
  ];
  if (now.enum && (!old.enum || missingFrom(now.enum, old.enum).length > 0)) broken.push("enum");
  for (const key of broken) yield `${path}: ${key} was ${JSON.stringify(old[key])}, is ${JSON.stringify(now[key])}`;
  for (const name of missingFrom(old.required ?? [], now.required ?? [])) {
    // The API server fills in a default before it validates.
    if (now.properties[name].default === undefined) yield `${path}.${name} is newly required`;
  }
  for (const [name, field] of Object.entries(old.properties ?? {})) {
    yield* breaksIn(field, now.properties?.[name], `${path}.${name}`);
  }
  for (const key of ["items", "additionalProperties"]) if (old[key]) yield* breaksIn(old[key], now[key], `${path}[*]`);
}

/** `flags` has each spelling of each flag, such as "-o <>" and "--output <>", and their choices and defaults. */
function readHelp(text) {
  const usage = text.split("\n")[0];
  // An entry's description may go on over further lines, which are indented more deeply.
  const unwrapped = text.replace(/\n {3,}(?=\S)/g, "  ");
  const entries = unwrapped.matchAll(/^ {2}(-[\w-]+(?:, -[\w-]+)*)(?: ([<[])\S+)?(.*)/gm);
  const flags = [...entries].flatMap(([, names, bracket, description]) => {
    const quotedAfter = (label) => description.match(`${label}:((?:\\s+"[^"]*",?)+)`)?.[1].match(/"[^"]*"/g) ?? [];
    return names
      .split(", ")
      .flatMap((name) => [
        name + ({ "<": " <>", "[": " []" }[bracket] ?? ""),
        ...["choices", "default"].flatMap((label) => quotedAfter(label).map((value) => `${name} ${label} ${value}`)),
      ]);
  });
  const subcommands = unwrapped.match(/^Commands:\n((?: .*\n)*)/m)?.[1].match(/(?<=^ {2})\S+/gm) ?? [];
  return {
    usage,
    flags,
    subcommands: subcommands.filter((name) => name !== "help"),
    arguments: usage.match(/[<[](?!options)/g) ?? [],
    requiredArguments: usage.match(/</g) ?? [],
  };
}

/** Each chart value as [path, default]. An empty map gets one key, which stands for those that a user would add. */
function settingsIn(values, prefix = "") {
  return Object.entries(values).flatMap(([key, value]) => {
    const path = prefix + key.replaceAll(".", "\\.");
    if (typeof value !== "object" || Array.isArray(value)) return [[path, value]];
    return settingsIn(Object.keys(value).length > 0 ? value : { key: "" }, `${path}.`);
  });
}

/** In the syntax of `helm --set`. Every boolean in the released chart turns a part on. */
function otherThan(value) {
  if (Array.isArray(value)) return "{other}";
  return { boolean: false, number: value + 1, string: "other" }[typeof value];
}

// The values of these labels depend on what happened to be going on.
const OPEN_LABELS = ["namespace", "name", "method", "code"];

/** Each metric's type, each series' label names, and the values of the labels that have a fixed set of them. */
function seriesIn(text) {
  const series = [...text.matchAll(/^(\w+)(?:\{(.*)\})? /gm)].flatMap(([, metric, labels = ""]) => {
    const pairs = [...labels.matchAll(/(\w+)="[^"]*"/g)];
    const fixed = pairs.filter(([, label]) => !OPEN_LABELS.includes(label));
    return [metric, ...pairs.map(([, label]) => `${metric}{${label}}`), ...fixed.map(([pair]) => `${metric}{${pair}}`)];
  });
  return [...new Set([...text.match(/^# TYPE .*/gm), ...series])];
}
