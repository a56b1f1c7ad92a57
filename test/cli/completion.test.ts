import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { beforeAll, describe, it } from "vitest";
import { parse, stringify } from "yaml";
import manifest from "../../package.json" with { type: "json" };
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { findOnPath } from "../../src/sandbox/programs/tool.js";
import { clusterjob, programPath, start } from "../support/cli.js";
import { runManifest, useCluster } from "../support/cluster.js";
import { describeUnless } from "../support/describe-unless.js";

const cluster = useCluster({ controller: false });
let home: string;
let env: Record<string, string>;

/** A kubeconfig in the home folder: the sandbox's, as changed by `edit`. */
function kubeconfigWith(name, edit) {
  const config = parse(readFileSync(cluster.sandbox.kubeconfig, "utf8"));
  edit(config);
  writeFileSync(join(home, name), stringify(config));
  return join(home, name);
}

beforeAll(async () => {
  const { client, directory, kubectl } = cluster.sandbox;
  const fleet = await cluster.fleet(2);
  const { namespace } = fleet;
  const clusterJobTemplate = { spec: runManifest().spec };
  await fleet.submit({}, { name: "audit" });
  await client.create(NodeSetup, { metadata: { name: "trust", namespace }, spec: { clusterJobTemplate } });
  await client.create(ClusterCronJob, {
    metadata: { name: "daily", namespace },
    spec: { schedule: "@daily", clusterJobTemplate },
  });

  home = join(directory, "home");
  for (const folder of ["bin", "out"]) mkdirSync(join(home, folder), { recursive: true });
  for (const file of ["my task.sh", "outline"]) writeFileSync(join(home, file), "");
  for (const [name, file] of Object.entries(manifest.bin)) {
    symlinkSync(join(dirname(programPath()), file.replace("dist/", "")), join(home, "bin", name));
  }
  symlinkSync(kubectl, join(home, "bin/kubectl"));
  kubeconfigWith("prod.yaml", ({ contexts }) => {
    contexts.push({ name: "eu:1", context: { ...contexts[0].context, namespace } });
  });
  const PATH = [join(home, "bin"), dirname(process.execPath), process.env.PATH].join(":");
  env = { HOME: home, PATH, KUBECONFIG: join(home, "absent"), TERM: "xterm" };
});

// Each binds Ctrl-T to print the line between marks and to clear it, so that no line is ever run.
const SHELLS = {
  bash: {
    start: "bash --rcfile bash.rc -i",
    setup: `eval "$(clusterjob completion bash)"
      bind -x '"\\C-t": echo "«$READLINE_LINE»"; READLINE_LINE='`,
  },
  zsh: {
    start: "zsh -d -i",
    file: ".zshrc",
    setup: `autoload -U compinit; compinit -u -D
      eval "$(clusterjob completion zsh)"
      show() { print -r "«$BUFFER»"; BUFFER=; }; zle -N show; bindkey -e '^T' show`,
  },
  fish: {
    start: "fish --no-config -i -C 'source fish.rc'",
    setup: `clusterjob completion fish | source
      bind \\t complete; bind '' self-insert
      bind \\ct 'echo "«"(commandline)"»"; commandline ""'`,
  },
};

// What is typed before TAB, and what TAB adds.
const LINES = [
  ["clusterjob -n f1 sta", "tus "],
  ["clusterjob run --approve=af", "ter-canary "],
  ["clusterjob run --script my", "\\ task.sh "],
  ["clusterjob run --fetch my", ""],
  ["clusterjob --kubeconfig ~/prod.yaml --context eu:1 logs n", "su/trust "],
  ["clusterjob run --kubeconfig=prod.yaml --shell 'a; b' --nodes f1-a,", "f1-b "],
  ['clusterjob run --shell "$(touch ran)" --env A=$(touch ran) --dry', "-run "],
];

for (const [shell, { start, file = `${shell}.rc`, setup }] of Object.entries(SHELLS)) {
  const missing = ["script", shell].find((program) => !findOnPath(program));
  // CI does not install fish.
  if (shell === "fish" && missing) continue;
  describeUnless(missing && `${missing} is not on PATH`, `${shell} on a terminal`, () => {
    it("completes at TAB, and runs nothing of the line", async ({ expect, onTestFinished }) => {
      writeFileSync(join(home, file), `${setup}\necho "«ready»"\n`);
      const terminal = spawn("script", ["-qec", `stty cols 200 rows 50; exec ${start}`, "/dev/null"], {
        cwd: home,
        env: { ...env, LC_ALL: "C.UTF-8" },
      });
      onTestFinished(() => terminal.kill("SIGKILL"));
      let screen = "";
      terminal.stdout.setEncoding("utf8").on("data", (text) => {
        screen += text;
      });
      async function type(keys) {
        screen = "";
        terminal.stdin.write(`${keys}\x14`);
        await expect.poll(() => screen).toContain("»");
        return /«(.*)»/.exec(screen)[1];
      }
      await expect.poll(() => screen).toContain("«ready»");
      const folders = shell === "fish" ? [] : [["clusterjob run --output-dir ou", "t/"]];
      for (const [typed, added] of [...LINES, ...folders]) {
        // On a loaded machine, the cluster may miss the deadline of one TAB.
        await expect.poll(() => type(`${typed}\t`)).toBe(typed + added);
      }
      expect(existsSync(join(home, "ran"))).toBe(false);
    });
  });
}

describe.concurrent("names from the cluster", () => {
  const tab = (line, kubeconfig) => clusterjob(["__complete", "--", `clusterjob ${line}`], { kubeconfig });
  const NOTHING = { code: 0, stdout: ":4\n", stderr: "" };

  it("reach kubectl, for `kubectl clusterjob`", async ({ expect }) => {
    const words = ["__complete", "clusterjob", "status", "--kubeconfig", join(home, "prod.yaml"), "-n", "f1", ""];
    await expect
      .poll(async () => (await start(cluster.sandbox.kubectl, words, "", env).ended).stdout)
      .toBe("audit\tClusterJob\ndaily\tClusterCronJob\nnsu/trust\tNodeSetup\n:4\n");
  });

  it("include namespaces", async ({ expect }) => {
    await expect.poll(async () => (await tab("status -n f", cluster.sandbox.kubeconfig)).stdout).toBe("f1\n:4\n");
  });

  it("are left out in silence if the user may not list them", async ({ expect }) => {
    const kubeconfig = await cluster.sandbox.kubeconfigFor({ name: "default", namespace: "f1" });
    expect(await tab("status -n f1 ", kubeconfig)).toEqual(NOTHING);
  });

  it("are left out in silence if there is no such context", async ({ expect }) => {
    expect(await tab("--context absent status ", cluster.sandbox.kubeconfig)).toEqual(NOTHING);
  });

  it("are not awaited from a server that never answers", async ({ expect, onTestFinished }) => {
    const server = createServer((socket) => socket.on("error", () => {}).resume()).listen(0, "127.0.0.1");
    onTestFinished(() => server.close());
    await once(server, "listening");
    const kubeconfig = kubeconfigWith("silent.yaml", ({ clusters }) => {
      clusters[0].cluster.server = `https://127.0.0.1:${server.address().port}`;
    });
    expect(await tab("status ", kubeconfig)).toEqual(NOTHING);
  });
});

it("offers the flags that `install` gets from the operator's features", async ({ expect }) => {
  const { stdout } = await clusterjob(["__complete", "--", "clusterjob install --no-maint"]);
  expect(stdout).toMatch(/^--no-maintenance\t.*\n:4\n$/);
});
