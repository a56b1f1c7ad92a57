import { describe, it } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { kubectl } from "../support/cli.js";
import { runManifest, useCluster } from "../support/cluster.js";

const cluster = useCluster({ controller: false });

const typed = { apiVersion: "cluster-batch.beer1.com/v1alpha", kind: "ClusterJob" };
const create = (manifest, options) => cluster.sandbox.client.create(ClusterJob, manifest, options);
const dryRun = (spec, template) => create(runManifest(spec, template), { dryRun: true });
const apply = (manifest, flags = []) =>
  kubectl(cluster.sandbox, ["apply", ...flags, "-f", "-"], { input: JSON.stringify({ ...typed, ...manifest }) });

let runs = 0;
async function stored(spec, template = {}, submit = create) {
  const { client } = cluster.sandbox;
  const manifest = runManifest(spec, { name: `run-${++runs}`, ...template });
  await submit(manifest);
  return {
    manifest,
    get: () => client.get(ClusterJob, manifest.metadata),
    edit: (spec) => client.patch(ClusterJob, manifest.metadata, { spec }),
    report: (status) => client.patch(ClusterJob, manifest.metadata, { status }, { subresource: "status" }),
  };
}

/** Runs a test for each row, named after the row. */
function table(rows, test) {
  for (const row of rows) {
    const name = JSON.stringify(row.filter((cell) => !(cell instanceof RegExp)));
    it(name, ({ expect }) => test(expect, ...row));
  }
}

const all = (fields) => ({ strategy: { type: "all", ...fields } });
const batchOf = (size) => ({ strategy: { type: "batch", batch: { size } } });
const byLabel = (fields) => ({ strategy: { type: "perNodeGroup", perNodeGroup: { groupLabel: "zone", ...fields } } });
const tolerating = (maxFailures) => ({ failureStrategy: "exit", maxFailures });
const selecting = (operator, values) => ({ nodeLabelSelector: { matchExpressions: [{ key: "a", operator, values }] } });
const during = (fields) => ({ windows: [{ start: "22:00", end: "04:00", ...fields }] });
const maintaining = (maintenance) => ({ ...batchOf(1), failureStrategy: "exit", maintenance });
const firstOf = (...firstSizes) => ({ strategy: { type: "batch", batch: { firstSizes } } });
const sidePod = { image: "busybox:1.36" };
const checking = (...checks) => ({ healthChecks: checks.map((check) => ({ name: "shop", ...check })) });
const hooking = (...hooks) => ({
  hooks: hooks.map((hook) => ({ name: "chat", events: ["Failed"], pod: sidePod, ...hook })),
});
const failed = { phase: "Failed", attempt: 1 };
const newTemplate = { jobTemplate: { spec: { backoffLimit: 3 } } };

const badAmounts = [-1, "-1%", "101%", "abc", "5", "", "%", "1.5%", "05%", "5% "];
const jobFeatures = Object.entries({
  completions: 2,
  parallelism: 2,
  completionMode: "Indexed",
  podReplacementPolicy: "TerminatingOrFailed",
  manualSelector: true,
  selector: { matchLabels: { a: "b" } },
  podFailurePolicy: { rules: [{ action: "FailJob", onExitCodes: { operator: "In", values: [2] } }] },
  successPolicy: { rules: [{ succeededCount: 1 }] },
  backoffLimitPerIndex: 1,
  maxFailedIndexes: 1,
});

describe.concurrent("kubectl apply refuses", () => {
  table(
    [
      [{ strategy: { type: "some" } }, /spec\.strategy\.type.*"all", "batch", "perNodeGroup"/],
      [{ strategy: { type: "batch" } }, /spec\.strategy\.batch.*add it/],
      [{ stratgy: {} }, /unknown field "spec\.stratgy"/],
    ],
    async (expect, spec, message) => {
      expect(await apply(runManifest(spec))).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
    },
  );
});

describe.concurrent("a new spec is refused", () => {
  table(
    [
      [{ failureStrategy: "stop" }, /spec\.failureStrategy.*"keepgoing", "exit"/],
      [{ strategy: { type: "perNodeGroup" } }, /spec\.strategy\.perNodeGroup.*add it/],
      ...[0, "0%", ...badAmounts].flatMap((amount) => [
        [batchOf(amount), /batch\.size.*use an unquoted whole number of 1 or more, or a percentage from 1% to 100%/],
        [all({ maxParallel: amount }), /maxParallel.*use an unquoted whole number of 1 or more/],
      ]),
      ...badAmounts.map((amount) => [tolerating(amount), /maxFailures.*use an unquoted whole number of 0 or more/]),
      [{ maxFailures: 0 }, /spec\.maxFailures.*set failureStrategy to exit/],
      [all({ approval: "AfterCanary" }), /strategy\.approval.*set canaryNodes/],
      [all({ canaryNodes: -1 }), /canaryNodes.*greater than or equal to 0/],
      [all({ soakSeconds: -1 }), /soakSeconds.*greater than or equal to 0/],
      ...["approvedGroupCount", "ttlSecondsAfterFinished"].map((field) => [{ [field]: -1 }, /or equal to 0/]),
      ...["attempt", "startTimeoutSeconds", "unreachableTimeoutSeconds", "activeDeadlineSeconds"].map((field) => [
        { [field]: 0 },
        /greater than or equal to 1/,
      ]),
      ...[{}, { matchLabels: {} }, { matchExpressions: [] }].map((nodeLabelSelector) => [
        { nodeLabelSelector },
        /spec\.nodeLabelSelector.*add matchLabels or matchExpressions/,
      ]),
      [selecting("In"), /matchExpressions\[0\]\.values.*add at least one/],
      [selecting("NotIn", []), /matchExpressions\[0\]\.values.*add at least one/],
      [selecting("Exists", ["b"]), /matchExpressions\[0\]\.values.*remove them/],
      [selecting("DoesNotExist", ["b"]), /matchExpressions\[0\]\.values.*remove them/],
      [selecting("Gt", ["1"]), /operator.*"In", "NotIn", "Exists", "DoesNotExist"/],
      [{ nodeNames: [] }, /spec\.nodeNames.*name a node/],
      [maintaining({}), /spec\.maintenance.*asks for nothing/],
      [maintaining({ check: { command: [] } }), /check\.command.*at least 1/],
      [{ ...maintaining({ drain: {} }), failureStrategy: "keepgoing" }, /spec\.maintenance.*failureStrategy exit/],
      [{ ...maintaining({ drain: {} }), ...all() }, /spec\.maintenance.*set strategy\.maxParallel/],
      [{ verify: { command: [] } }, /verify\.command.*at least 1/],
      [{ verify: { command: ["true"], timeoutSeconds: 0 } }, /verify\.timeoutSeconds.*or equal to 1/],
      [checking({}), /healthChecks\[0\].*exactly one of workloads and probe/],
      [checking({ workloads: {}, probe: sidePod }), /healthChecks\[0\].*exactly one of workloads and probe/],
      [checking({ workloads: {} }, { probe: sidePod }), /spec\.healthChecks.*same name/],
      [checking({ name: "a:b", probe: sidePod }), /healthChecks\[0\]\.name/],
      [checking({ probe: {} }), /probe\.image: Required/],
      [checking({ probe: sidePod, holdSeconds: -1 }), /holdSeconds.*or equal to 0/],
      [checking({ workloads: { namespace: "a/b" } }), /workloads\.namespace/],
      [checking({ workloads: { labelSelector: selecting("In").nodeLabelSelector } }), /values.*add at least one/],
      [hooking({ events: [] }), /hooks\[0\]\.events.*at least 1/],
      [hooking({ events: ["Started"] }), /events.*"Completed", "Failed", "AwaitingApproval"/],
      [hooking({}, {}), /spec\.hooks.*same name/],
      [firstOf(1, 0), /firstSizes\[1\].*use an unquoted whole number of 1 or more/],
      [{ skipNodes: [""] }, /skipNodes\[0\].*at least 1/],
      [{ lockName: "" }, /spec\.lockName.*at least 1/],
      [{ windows: [] }, /spec\.windows.*add a window/],
      [during({ days: [] }), /windows\[0\]\.days.*name a day/],
      [during({ days: ["Monday"] }), /windows\[0\]\.days.*"Mon", "Tue"/],
      [during({ start: "9:00" }), /windows\[0\]\.start.*use HH:MM/],
      [during({ end: "24:00" }), /windows\[0\]\.end.*use HH:MM/],
    ],
    (expect, spec, message) => expect(dryRun(spec)).rejects.toThrow(message),
  );
});

describe.concurrent("a template is refused", () => {
  table(
    [
      [{ pod: { containers: [] } }, /template\.spec\.containers.*add the container/],
      [{ pod: { nodeName: "a" } }, /template\.spec\.nodeName.*remove it/],
      [{ pod: { restartPolicy: "Always" } }, /restartPolicy.*use Never or OnFailure/],
      [{ job: { suspend: true } }, /jobTemplate\.spec\.suspend.*remove it/],
      [{ job: { managedBy: "example.com/other" } }, /managedBy.*remove it/],
      [{ job: { completions: 0 } }, /completions.*use 1 or more/],
      [{ job: { parallelism: 0 } }, /parallelism.*use 1 or more/],
      [{ job: { activeDeadlineSeconds: 0 } }, /jobTemplate\.spec\.activeDeadlineSeconds.*use 1 or more/],
      [{ job: { backoffLimit: -1 } }, /backoffLimit.*use 0 or more/],
      [{ job: { ttlSecondsAfterFinished: -1 } }, /jobTemplate\.spec\.ttlSecondsAfterFinished.*use 0 or more/],
    ],
    (expect, template, message) => expect(dryRun({}, template)).rejects.toThrow(message),
  );
});

describe.concurrent("only the Job executor takes", () => {
  table(jobFeatures, async (expect, field, value) => {
    const template = { job: { [field]: value } };
    await dryRun({}, template);
    await expect(dryRun({ executor: "Pod" }, template)).rejects.toThrow(
      new RegExp(`spec\\.jobTemplate\\.spec\\.${field}:.*remove it, or use executor: Job`),
    );
  });
});

describe.concurrent("a new spec is accepted", () => {
  const harmless = { completions: 1, parallelism: 1, completionMode: "NonIndexed", podReplacementPolicy: "Failed" };
  table(
    [
      ...[1, "1%", "100%"].flatMap((amount) => [[batchOf(amount)], [all({ maxParallel: amount })]]),
      ...[0, "0%", "100%"].map((amount) => [tolerating(amount)]),
      [all({ batch: { size: 2 }, perNodeGroup: { groupLabel: "zone" } })],
      [all({ approval: "AfterCanary", canaryNodes: 1 })],
      [all({ approval: "EveryGroup" })],
      [maintaining({ awaitReboot: {} })],
      [firstOf(1, "25%")],
      [{ skipNodes: [], healthChecks: [], hooks: [] }],
      [{ ...maintaining({ cordon: true }), ...all({ maxParallel: 1 }) }],
      [byLabel({ firstValues: ["b", ""] })],
      [selecting("In", [""])],
      [selecting("Exists", [])],
      [{ nodeLabelSelector: { matchLabels: { a: "" }, matchExpressions: [] } }],
      [during({ days: ["Sat", "Sun"], start: "00:00", end: "00:00", timeZone: "Asia/Kolkata" })],
      [{ cancel: true, attempt: 3, ttlSecondsAfterFinished: 0, approvedGroupCount: 0 }],
      [{ executor: "Pod" }, { job: { ...harmless, manualSelector: false, suspend: false } }],
      [{ executor: "Pod" }, { job: { backoffLimit: 2, activeDeadlineSeconds: 1, ttlSecondsAfterFinished: 0 } }],
      [{ executor: "Pod" }, { pod: { restartPolicy: "OnFailure" } }],
    ],
    (expect, spec, template) => expect(dryRun(spec, template)).resolves.toMatchObject(runManifest(spec, template)),
  );

  it("with its defaults filled in", async ({ expect }) => {
    const { spec } = await dryRun({ strategy: { type: "batch", batch: {} }, ...during() });
    expect(spec).toEqual({
      jobTemplate: runManifest().spec.jobTemplate,
      strategy: {
        type: "batch",
        batch: { size: 1, order: "random" },
        canaryNodes: 0,
        soakSeconds: 0,
        approval: "None",
      },
      ...during({ timeZone: "UTC" }),
      failureStrategy: "keepgoing",
      unreadyNodePolicy: "Fail",
      deletedNodePolicy: "Fail",
      executor: "Job",
      startTimeoutSeconds: 600,
      unreachableTimeoutSeconds: 600,
      suspend: false,
      cancel: false,
      attempt: 1,
    });
  });

  it("with the defaults of verify and of a health check", async ({ expect }) => {
    expect((await dryRun({ verify: { command: ["true"] }, ...checking({ workloads: {} }) })).spec).toMatchObject({
      verify: { timeoutSeconds: 300 },
      healthChecks: [{ holdSeconds: 10, timeoutSeconds: 600 }],
    });
  });

  it("with 5,000 node names, and stays editable", async ({ expect }) => {
    const run = await stored({ nodeNames: Array.from({ length: 5000 }, (_, index) => `${index}`.padStart(60, "n")) });
    expect((await run.edit({ suspend: true })).spec.suspend).toBe(true);
  });
});

describe.concurrent("not even a retry may change", () => {
  table(
    [
      ["strategy.type", batchOf(1), all()],
      ["maintenance", maintaining(undefined), { maintenance: { cordon: true } }],
      ["maintenance", maintaining({ drain: {} }), { maintenance: { drain: { force: true } } }],
      ["maintenance", maintaining({ drain: {} }), { maintenance: null }],
      ["strategy.batch", batchOf(1), batchOf("1%")],
      ["strategy.batch", firstOf(1), firstOf(2)],
      ["strategy.batch", {}, all({ batch: {} })],
      ["strategy.batch", all({ batch: {} }), all({ batch: null })],
      ["strategy.perNodeGroup", byLabel(), byLabel({ firstValues: ["a"] })],
      ["strategy.perNodeGroup", byLabel({ firstValues: ["a", "b"] }), byLabel({ firstValues: ["b", "a"] })],
      ["strategy.canaryNodes", {}, all({ canaryNodes: 1 })],
      ["strategy.canaryNodes", all({ canaryNodes: 1 }), all({ canaryNodes: null })],
      ["executor", {}, { executor: "Pod" }],
      ...[
        ["nodeLabelSelector", { matchLabels: { a: "b" } }, { matchLabels: { a: "c" } }],
        ["nodeNames", ["a"], ["a", "b"]],
        ["lockName", "a", "b"],
      ].flatMap(([field, one, other]) => [
        [field, {}, { [field]: one }],
        [field, { [field]: one }, { [field]: other }],
        [field, { [field]: one }, { [field]: null }],
      ]),
    ],
    async (expect, field, spec, edit) => {
      const run = await stored(spec);
      await run.report(failed);
      await expect(run.edit({ ...edit, attempt: 2 })).rejects.toThrow(new RegExp(`spec\\.${field}:.*create a new`));
    },
  );
});

describe.concurrent("an edit is refused", () => {
  const notFailed = /spec\.attempt.*only when the current attempt has Failed: wait/;
  table(
    [
      [{}, failed, newTemplate, /spec\.jobTemplate.*raise attempt in the same edit/],
      [{}, failed, { attempt: 2, jobTemplate: { spec: { backoffLimit: -1 } } }, /backoffLimit.*use 0 or more/],
      [maintaining({ cordon: true }), null, { failureStrategy: "keepgoing" }, /spec\.maintenance.*exit/],
      [
        { ...maintaining({ cordon: true }), ...all({ maxParallel: 1 }) },
        null,
        all({ maxParallel: null }),
        /spec\.maintenance.*maxParallel/,
      ],
      [{}, null, { attempt: 2 }, notFailed],
      [{}, { phase: "Running", attempt: 1 }, { attempt: 2 }, notFailed],
      [{}, { phase: "Completed", attempt: 1 }, { attempt: 2 }, notFailed],
      [{ attempt: 2 }, failed, { attempt: 3 }, notFailed],
      [{ attempt: 2 }, null, { attempt: 1 }, /spec\.attempt.*cannot fall: keep/],
      [{ attempt: 2 }, null, { attempt: null }, /spec\.attempt.*cannot fall: keep/],
      [{ cancel: true }, failed, { attempt: 2 }, /spec\.cancel.*set cancel to false/],
      [{ cancel: true }, failed, { cancel: false }, /spec\.cancel.*raise attempt/],
      [{ cancel: true }, null, { cancel: null }, /spec\.cancel.*raise attempt/],
      [tolerating(1), null, { failureStrategy: "keepgoing" }, /spec\.maxFailures.*remove maxFailures/],
    ],
    async (expect, spec, status, edit, message) => {
      const run = await stored(spec);
      if (status) await run.report(status);
      await expect(run.edit(edit)).rejects.toThrow(message);
    },
  );

  it("when only a quantity in the template changes", async ({ expect }) => {
    const pod = (cpu) => ({ containers: [{ name: "task", image: "busybox:1.36", resources: { limits: { cpu } } }] });
    const run = await stored({}, { pod: pod(0.5) });
    await run.edit({ suspend: true });
    await expect(run.edit(runManifest({}, { pod: pod(2) }).spec)).rejects.toThrow(/spec\.jobTemplate.*raise attempt/);
  });
});

describe.concurrent("an edit is accepted", () => {
  it("of every field that does not shape the plan", async ({ expect }) => {
    const edit = {
      ...all({ maxParallel: "10%", soakSeconds: 5, approval: "EveryGroup" }),
      ...tolerating(2),
      ...during(),
      ...checking({ probe: sidePod }),
      ...hooking({}),
      verify: { command: ["true"] },
      skipNodes: ["a"],
      approvedGroupCount: 1,
      unreadyNodePolicy: "Skip",
      deletedNodePolicy: "Skip",
      startTimeoutSeconds: 1,
      unreachableTimeoutSeconds: 1,
      activeDeadlineSeconds: 1,
      ttlSecondsAfterFinished: 1,
      suspend: true,
      cancel: true,
    };
    const run = await stored();
    expect((await run.edit(edit)).spec).toMatchObject(edit);
  });

  for (const flags of [[], ["--server-side"]]) {
    it(`from Git after a cancel and a retry: kubectl apply ${flags}`, async ({ expect }) => {
      const applied = async (manifest) => expect(await apply(manifest, flags)).toMatchObject({ code: 0 });
      const run = await stored({}, {}, applied);
      await run.edit({ approvedGroupCount: 2, cancel: true });
      await run.report(failed);
      await applied({ ...run.manifest, spec: { ...run.manifest.spec, startTimeoutSeconds: 5 } });
      expect((await run.get()).spec).toMatchObject({ approvedGroupCount: 2, cancel: true, startTimeoutSeconds: 5 });

      await run.edit({ attempt: 2, cancel: false });
      await run.report({ phase: "Running", attempt: 2 });
      await applied(run.manifest);
      expect((await run.get()).spec).toMatchObject({ approvedGroupCount: 2, attempt: 2, startTimeoutSeconds: 600 });
    });
  }

  it("of the template in a retry", async ({ expect }) => {
    const run = await stored();
    await run.report(failed);
    expect((await run.edit({ attempt: 2, ...newTemplate })).spec).toMatchObject(newTemplate);
  });
});

it("kubectl explain lists and describes every field of ours", async ({ expect }) => {
  const explain = async (...args) => (await kubectl(cluster.sandbox, ["explain", ...args])).stdout;
  await expect.poll(() => explain("clj.spec")).toContain("While true, no node starts.");
  const tree = await explain("clj.spec", "--recursive");
  for (const field of Object.keys(ClusterJob.definition.spec.shape)) expect(tree).toContain(`\n  ${field}\t`);
  expect(await explain("clj.spec")).not.toContain("<no description>");
});
