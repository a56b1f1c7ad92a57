import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { devNull } from "node:os";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { beforeAll, describe, expect, it } from "vitest";
import { documentsOf } from "../../src/cli/input/file/yaml-documents.js";
import { findKubernetesPrograms } from "../../src/sandbox/programs/kubernetes.js";
import { clusterjob, programPath, start } from "../support/cli.js";
import { runManifest } from "../support/cluster.js";

const { kubectl: LARGE_FILE } = await findKubernetesPrograms({ kubelet: false });

const POD = `apiVersion: v1
kind: Pod
metadata: {name: probe}
spec:
  containers:
    - name: task
      image: busybox:1.36
      args:
        - |
          echo grüß
          echo 😀
`;
const DRY_RUN = ["run", "--dry-run", "-o", "json"];
const IMAGE = ["--image", "busybox:1.36"];

async function manifestOf(args, input = "", env = {}) {
  const { code, stdout, stderr } = await clusterjob([...DRY_RUN, ...args], { input, env });
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}
const RELEASED_HOST_COMMAND = ["nsenter", "-t", "1", "-m", "-u", "-i", "-n", "-p", "--", "id"];

function fileWith(container, job = {}) {
  const template = { spec: { containers: [{ name: "task", image: "busybox:1.36", ...container }] } };
  return JSON.stringify({ apiVersion: "batch/v1", kind: "Job", spec: { backoffLimit: 0, template, ...job } });
}
const podOf = ({ spec }) => spec.jobTemplate.spec.template.spec;

describe("files, compared with kubectl", () => {
  let kubectlReads;
  beforeAll(async () => {
    const { kubectl } = await findKubernetesPrograms({ kubelet: false, progress() {} });
    const args = ["annotate", "--local", "-f", "-", "read=yes", "-o", "json"];
    kubectlReads = (input) => JSON.parse(execFileSync(kubectl, args, { input, env: { KUBECONFIG: devNull } }));
  });

  it("reads scalars, keys and merges alike", () => {
    const words = `0755 0o17 089 -012 0x1F 0X1f 0b101 -0b11 1_000 _1 +5 1e3 1E+3 1. .5 1.10 1.2.3 0x 1e e1 . 1e999 1:30 22:00
      y Y n N yes No ON off yEs tRUE True ~ null NULL nUll 2024-01-02 2024-01-02T03:04:05Z "yes" '0755' = 10% 1Gi`;
    const values = [
      ...words.split(/\s+/),
      ...["", "!!str 5", '!!int "5"', "!!binary aGk=", "{on: 1, 010: 2, 1.5: 3}", '"\\u00e9\\x41\\n"'],
      ...["&a {p: 1, q: 1}", "&b {p: 2, r: 2}", "{<<: *a, p: 3}", "{p: 3, <<: *a}", "{<<: [*a, *b]}"],
      ...[">\n    a\n    b\n", "|+\n    a\n", "|-\n    a"],
    ];
    const fields = values.map((value, index) => `  v${index}: ${value}\n`).join("");
    const file = `apiVersion: example.com/v1\nkind: Table\nmetadata: {name: t}\nspec:\n${fields}`;
    expect(documentsOf(file)[0].spec).toEqual(kubectlReads(file).spec);
  });

  const utf16 = () => Buffer.from(`\ufeff${POD.replaceAll("\n", "\r\n")}`, "utf16le");
  const json = JSON.stringify(documentsOf(POD)[0], null, "\t");
  it.concurrent.for(
    Object.entries({
      "CRLF and a UTF-8 mark": `\ufeff${POD.replaceAll("\n", "\r\n")}`,
      "a replacement character in a comment": `# \ufffd\n${POD}`,
      "UTF-16 LE": utf16(),
      "UTF-16 BE": utf16().swap16(),
      "empty documents": `---\n# nothing\n---\n${POD}---\n`,
      "JSON with tabs and a mark": `\ufeff${json}`,
      "a List": `{"apiVersion": "v1", "kind": "List", "items": [${json}]}`,
    }),
  )("reads $0 alike", async ([, input], { expect }) => {
    expect(podOf(await manifestOf(["-f", "-"], input))).toEqual(kubectlReads(input).spec);
  });
});

describe.concurrent("flags", () => {
  it("make a manifest, with every word after -- as the command", async ({ expect }) => {
    const flags = "--batch 10% --canary 1 --max-parallel 2 --max-failures 0 --task-timeout 1m30s --nodes a,b".split(
      " ",
    );
    const selector = ["-l", "a=b,c notin (d, e),!f"];
    const manifest = await manifestOf([...IMAGE, ...flags, ...selector, "--", "/bin/echo", "-n", "--", "--help"]);
    expect(manifest.metadata.name).toMatch(/^echo-\w{5}$/);
    expect(podOf(manifest).containers[0].command).toEqual(["/bin/echo", "-n", "--", "--help"]);
    expect(manifest.spec).toMatchObject({
      executor: "Pod",
      strategy: { type: "batch", batch: { size: "10%" }, canaryNodes: 1, maxParallel: 2 },
      failureStrategy: "exit",
      maxFailures: 0,
      nodeNames: ["a", "b"],
      nodeLabelSelector: {
        matchLabels: { a: "b" },
        matchExpressions: [
          { key: "c", operator: "NotIn", values: ["d", "e"] },
          { key: "f", operator: "DoesNotExist" },
        ],
      },
      jobTemplate: { spec: { backoffLimit: 0, activeDeadlineSeconds: 90 } },
    });
  });

  it("ask for a drain that stops at a failure, and keep the file's settings for it", async ({ expect }) => {
    const manifest = await manifestOf([...IMAGE, "--drain", "--batch", "1"]);
    expect(manifest.spec).toMatchObject({ failureStrategy: "exit", maintenance: { drain: {} } });
    manifest.spec.maintenance = { drain: { force: true }, awaitReboot: {} };
    expect((await manifestOf(["-f", "-", "--drain"], JSON.stringify(manifest))).spec).toEqual(manifest.spec);
  });

  it("add skips and checks to the file's, and verify where the task runs", async ({ expect }) => {
    const first = await manifestOf([
      ...IMAGE,
      "--batch",
      "1,5,25%",
      "--exclude",
      "a,b",
      "--healthy",
      "shop",
      "--verify",
      "echo $$ $(id)",
    ]);
    expect(first.spec).toMatchObject({
      strategy: { batch: { firstSizes: [1, 5], size: "25%" } },
      verify: { command: ["sh", "-c", "echo $$$ $$(id)"] },
    });
    first.spec.verify.timeoutSeconds = 9;
    const flags = ["--batch", "2", "--exclude", "b,c", "--healthy", "db", "--verify", "ok", "--host", "--", "id"];
    const { spec } = await manifestOf(["-f", "-", ...flags], JSON.stringify(first));
    expect(spec.strategy.batch).toEqual({ size: 2 });
    expect(spec.skipNodes).toEqual(["a", "b", "c"]);
    expect(spec.healthChecks).toEqual(["shop", "db"].map((name) => ({ name, workloads: { namespace: name } })));
    const enterHost = podOf({ spec }).containers[0].command.slice(0, -1);
    expect(spec.verify).toEqual({ command: [...enterHost, "sh", "-c", "ok"], timeoutSeconds: 9 });
  });

  it("give --shell its arguments, set the pace, and take the image from the environment", async ({ expect }) => {
    const flags = "--canary 1 --soak 5m --approve after-canary --timeout 1h --env-from-secret db".split(" ");
    const shell = ["--shell", "echo $$ $(id) $1", "--", "-a", "$(b)"];
    const manifest = await manifestOf([...flags, ...shell], "", { CLUSTERJOB_IMAGE: "mirror/sh:1" });
    expect(manifest.spec).toMatchObject({
      strategy: { soakSeconds: 300, approval: "AfterCanary" },
      activeDeadlineSeconds: 3600,
    });
    const command = ["sh", "-c", "echo $$$ $$(id) $1", "sh", "-a", "$$(b)"];
    const envFrom = [{ secretRef: { name: "db" } }];
    expect(podOf(manifest).containers).toEqual([{ name: "task", image: "mirror/sh:1", command, envFrom }]);

    const plain = await manifestOf(["--approve", "every-group", "--", "id"], "", { CLUSTERJOB_IMAGE: "" });
    expect([podOf(plain).containers[0].image, plain.spec.strategy.approval]).toEqual(["busybox:1.36", "EveryGroup"]);
  });

  it("override the file", async ({ expect }) => {
    const manifest = await manifestOf(["other", "-f", "-", "--image", "alpine", "--env", "A=b=c", "--", "id"], POD);
    expect(manifest.metadata.name).toBe("other");
    expect(podOf(manifest).containers).toEqual([
      { name: "task", image: "alpine", command: ["id"], env: [{ name: "A", value: "b=c" }] },
    ]);
  });

  it("enter the host once, also if the file already does", async ({ expect }) => {
    const manifest = await manifestOf([...IMAGE, "--host", "--", "id"]);
    expect(await manifestOf(["-f", "-", "--host"], fileWith({ command: RELEASED_HOST_COMMAND }))).toMatchObject({
      spec: { jobTemplate: manifest.spec.jobTemplate },
    });
  });
});

describe.concurrent("a payload", () => {
  const SCRIPT = "#!/bin/sh\necho grüß\n";
  const FLAGS = ["task", "--host", "--script", "-", "--copy", "package.json:/etc/", "--secret-env", "TOKEN"];
  const env = { TOKEN: "hunter2" };
  const stepsOf = (run) => podOf(run).containers[0].command.filter((word) => word.startsWith("clusterjob-"));
  let printed;
  beforeAll(async () => {
    printed = await manifestOf([...FLAGS, "--", "$(a)"], SCRIPT, env);
  });

  it("is printed without the secret's value, and -f takes it as JSON and as YAML", async ({ expect }) => {
    const [run, secret] = printed.items;
    expect(Object.keys(secret.data).sort()).toEqual(["copy", "file-1", "script"]);
    expect(Buffer.from(secret.data.script, "base64").toString()).toBe(SCRIPT);
    expect(JSON.stringify(printed)).not.toMatch(new RegExp(`hunter2|${btoa("hunter2")}`));
    expect(JSON.stringify(run)).not.toContain("grüß");
    const yaml = await clusterjob(["run", "--dry-run", "-f", "-"], { input: JSON.stringify(printed) });
    expect(await manifestOf(["-f", "-"], yaml.stdout)).toEqual(printed);
  });

  it("keeps its copies and loses its script under another command, and verifies on the host", async ({ expect }) => {
    const file = JSON.stringify(printed);
    const [run, secret] = (await manifestOf(["-f", "-", "--host", "--verify", "ok", "--shell", "id"], file)).items;
    expect([stepsOf(run), Object.keys(secret.data).sort()]).toEqual([["clusterjob-copy"], ["copy", "file-1"]]);
    expect(podOf(run).containers[0].command.slice(4)).toEqual([...run.spec.verify.command.slice(0, -1), "id"]);
    expect(run.spec.verify.command[0]).toBe("nsenter");
  });

  it("takes another script after the file's copies", async ({ expect }) => {
    const [run, secret] = (await manifestOf(["-f", "-", "--host", "--script", ".ci/run"], JSON.stringify(printed)))
      .items;
    expect(stepsOf(run)).toEqual(["clusterjob-copy", "clusterjob-script"]);
    expect(Buffer.from(secret.data.script, "base64")).toEqual(readFileSync(".ci/run"));
  });

  it.for([
    ["--copy acts on the host", ["--", "id"], (list) => list],
    ["The file copies files already", ["--copy", "package.json:/b"], (list) => list],
    ['its kind is "Clusterjob"', [], ({ items }) => ({ items: [{ ...items[0], kind: "Clusterjob" }, items[1]] })],
    ["use `clusterjob rerun NAME`", [], ({ items }) => items[0]],
    [
      "data.copy of its Secret is damaged",
      [],
      ({ items }) => ({ items: [items[0], { ...items[1], data: { copy: "?" } }] }),
    ],
  ])("is refused: %s", async ([cause, args, edit], { expect }) => {
    const result = await clusterjob([...DRY_RUN, "-f", "-", ...args], { input: JSON.stringify(edit(printed)) });
    expect(result).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
  });

  it.for(["hunter2", "TOKEN=hunter2"])("does not repeat --secret-env %s", async (text, { expect }) => {
    const { code, stdout, stderr } = await clusterjob([...DRY_RUN, ...IMAGE, "--secret-env", text], { env });
    expect([code, stderr]).toEqual([2, expect.stringContaining("takes the name of an exported variable")]);
    expect(stdout + stderr).not.toContain("hunter2");
  });

  it.for([
    ["a file that nothing reads", "< package.json", "--shell id", "standard input does not reach the nodes"],
    ["a file that is the script", "< .ci/run", "--host --script -", ""],
    ["/dev/null", "< /dev/null", "--shell id", ""],
  ])("on standard input: %s", async ([, redirection, flags, warning], { expect }) => {
    const line = `exec "$@" run --dry-run ${flags} ${redirection}`;
    const { code, stderr } = await start("sh", ["-c", line, "sh", process.execPath, programPath()], "", {}).ended;
    expect([code, stderr]).toEqual([0, warning && expect.stringContaining(warning)]);
  });

  it("needs no command, and is then named for what it does", async ({ expect }) => {
    const [run] = (await manifestOf(["--host", "--copy", "package.json:/etc/"])).items;
    expect([run.metadata.name, podOf(run).containers[0].command.at(-1)]).toEqual([
      expect.stringMatching(/^copy-/),
      "true",
    ]);
  });

  it("warns that a bare --fetch does not read the node", async ({ expect }) => {
    const { code, stderr } = await clusterjob([...DRY_RUN, "--fetch", "/etc/passwd"]);
    expect([code, stderr]).toEqual([0, expect.stringContaining("Add --host for the nodes' own files")]);
  });

  it("warns of an interpreter that the default image lacks", async ({ expect }) => {
    const { stderr } = await clusterjob([...DRY_RUN, "--script", "-"], { input: "#!/usr/bin/env bash\nid" });
    expect(stderr).toContain("needs /usr/bin/env bash, which busybox:1.36 lacks");
  });
});

it("makes a new run of an exported one", async () => {
  const marks = ["started", "trigger", "trigger-number", "scheduled-at", "sequence", "task-flags"];
  const annotations = Object.fromEntries(marks.map((mark) => [`cluster-batch.beer1.com/${mark}`, "probe/1"]));
  const labels = { "cluster-batch.beer1.com/cron-job": "nightly", team: "db" };
  const exported = {
    ...(await manifestOf(["-f", "-"], POD)),
    metadata: { name: "probe", uid: "1", labels, annotations },
  };
  const { metadata } = await manifestOf(["-f", "-"], JSON.stringify(exported));
  expect(metadata).toEqual({ name: "probe", labels: { team: "db" } });
});

describe.concurrent("a warning", () => {
  const selective = JSON.stringify({
    apiVersion: "cluster-batch.beer1.com/v1alpha",
    kind: "ClusterJob",
    ...runManifest({ nodeLabelSelector: { matchLabels: { pool: "a" } } }),
  });
  it.for([
    ["completions is 3, so the task runs in 3 pods on every node", [], fileWith({}, { completions: 3 })],
    ["parallelism is 2, so the task runs in 2 pods on every node", [], fileWith({}, { parallelism: 2 })],
    ["--selector replaces the file's nodeLabelSelector", ["-l", "zone=b"], selective],
    ["The file's command runs on the host", ["--", "uptime"], fileWith({ command: RELEASED_HOST_COMMAND })],
  ])("says: %s", async ([warning, args, input], { expect }) => {
    const { code, stdout, stderr } = await clusterjob([...DRY_RUN, "-f", "-", ...args], { input });
    expect([code, stderr]).toEqual([0, expect.stringContaining(`warning: ${warning}`)]);
    expect(JSON.parse(stdout).spec.jobTemplate.spec.completions).toBe(JSON.parse(input).spec.completions);
  });

  it("is not given for one pod on each node", async ({ expect }) => {
    const input = fileWith({}, { completions: 1, parallelism: 4 });
    expect(await clusterjob([...DRY_RUN, "-f", "-"], { input })).toMatchObject({ code: 0, stderr: "" });
  });
});

describe.concurrent("bad input", () => {
  it.for([
    ["There is nothing to run", []],
    ["--shell is empty", ["--shell", " "]],
    ["--approve after-canary needs a canary", [...IMAGE, "--approve", "after-canary"]],
    ["standard input: it is empty", ["--script", "-"], "\ufeff\r\n"],
    ["no-such.sh: ENOENT", ["--script", "no-such.sh"]],
    ["-f and --script cannot both read standard input", ["-f", "-", "--script", "-"], POD],
    ["Add --host to put them on the nodes", ["--copy", "package.json:/etc/"]],
    ["where DEST begins with /", ["--copy", "package.json:etc/"]],
    ["--copy no-such:/etc/: ENOENT", ["--copy", "no-such:/etc/"]],
    ["more than 1 MiB, which is all that a Secret holds.\nPut large files in an image", ["--copy", `${LARGE_FILE}:/`]],
    ['--env-from-secret cannot be "A_B"', [...IMAGE, "--env-from-secret", "A_B"]],
    ['--batch cannot be "0"', [...IMAGE, "--batch", "0"]],
    ['--batch cannot be ""', [...IMAGE, "--batch", "1,,5"]],
    ['--exclude cannot be ""', [...IMAGE, "--exclude", ""]],
    ["--verify is empty", [...IMAGE, "--verify", " "]],
    ['--healthy cannot be "a/b"', [...IMAGE, "--healthy", "a/b"]],
    ["cannot be used with", [...IMAGE, "--batch", "1", "--by", "zone"]],
    ["Add --max-parallel or --batch", [...IMAGE, "--drain", "--by", "zone"]],
    ["with units", [...IMAGE, "--task-timeout", "300"]],
    ['--selector cannot be ""', [...IMAGE, "-l", ""]],
    ["--host needs a command", [...IMAGE, "--host"]],
    ["--host works only on Linux", ["-f", "-", "--host", "--", "id"], `${POD}  os: {name: windows}`],
    ["Put the command after --", [...IMAGE, "df", "/"]],
    ["unknown field spec.containers[0].imagee", ["-f", "-"], POD.replace("image", "imagee")],
    ["spec.containers[0].name must be a string, not false", ["-f", "-"], POD.replace("task", "no")],
    ["Pod probe, Secret key", ["-f", "-"], `${POD}---\nkind: Secret\nmetadata: {name: key}`],
    ['line 12: "apiVersion" is set twice', ["-f", "-"], POD + POD],
    ['namespace is "a", but -n is "b"', ["-f", "-", "-n", "b"], POD.replace("probe", "probe, namespace: a")],
    ["sets nodeName", ["-f", "-"], `${POD}  nodeName: a`],
    ["neither UTF-8 nor UTF-16", ["-f", "-"], Buffer.from(`# café\n${POD}`, "latin1")],
  ])("is refused: %s", async ([cause, args, input], { expect }) => {
    const result = await clusterjob([...DRY_RUN, ...args], { input });
    expect(result).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
  });

  function* endless() {
    for (;;) yield Buffer.alloc(65_536);
  }
  const bomb = Array.from({ length: 30 }, (_, level) => `a${level + 1}: &a${level + 1} [*a${level}, *a${level}]\n`);
  it.for([
    ["over 4 MiB", endless()],
    ["aliases expand", ["a0: &a0 []\n", ...bomb]],
    ["aliases expand", [`a: &a ${"x".repeat(2 ** 20)}\nb: [${"*a,".repeat(90)}]`]],
    ["nested over", ["[".repeat(2 ** 21)]],
    ["nested over", ["- ".repeat(2 ** 20)]],
    ["too many values", [`[${"1,".repeat(2_000_000)}]`]],
    ["too many values", [`[${"{},".repeat(1_000_000)}]`]],
    ["without a kind", [`a: "${"x".repeat(4_000_000)}"`]],
  ])("is refused under a memory cap: %s", async ([cause, chunks], { expect }) => {
    const args = ["--max-old-space-size=192", programPath(), ...DRY_RUN, "-f", "-"];
    const child = spawn(process.execPath, args, { env: { KUBECONFIG: devNull } });
    Readable.from(chunks).pipe(child.stdin.on("error", () => {}));
    const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, "close")]);
    expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(cause) });
  });
});
