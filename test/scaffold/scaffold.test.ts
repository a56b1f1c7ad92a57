import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import {
  appendFileSync,
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { devNull, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { BUILT_IN_KINDS } from "../../src/scaffold/create/built-in-kinds.js";
import { describeUnless } from "../support/describe-unless.js";
import { BUILD_TIMEOUT, buildahUnavailable, withImageOf } from "../support/dockerfile.js";
import { buildRelease, releaseUnavailable } from "../support/released.js";
import { takeWebhookPort } from "../support/webhook-port.js";

const TUTORIAL = readFileSync("docs/kit-tutorial.md", "utf8");
const root = mkdtempSync(join(tmpdir(), "clusterjob-scaffold-"));
const project = join(root, "guestbook");
const running = new Set();
const env = {
  // What `npm test` tells its scripts about this checkout is not for the npm of another project.
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm_config_\w*prefix|VITEST|KUBE)/.test(name)),
  ),
  PATH: `${root}/global/bin:${process.env.PATH}`,
  KUBECONFIG: devNull,
  KUBECACHEDIR: join(root, "kubectl-cache"),
  NO_COLOR: "1",
  npm_config_prefix: join(root, "global"),
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
  npm_config_fund: "false",
};

/** The code blocks of one language under a heading of the tutorial. */
function blocks(heading, language = "sh") {
  const section = TUTORIAL.split("\n## ").find((text) => text.startsWith(`${heading}\n`));
  return [...section.matchAll(/^```(\w+)\n(.*?)^```/gms)]
    .filter((match) => match[1] === language)
    .map((match) => match[2]);
}

/** Runs a script as in a terminal of its own, where `interrupt` is Ctrl-C. */
function terminal(script, cwd = project) {
  const child = spawn("bash", ["-eo", "pipefail", "-c", script], {
    cwd,
    env,
    detached: true,
    stdio: ["ignore", "pipe", "pipe"],
  });
  const shell = {
    script,
    output: "",
    ended: once(child, "close").then(([code]) => {
      running.delete(shell);
      return { code, output: shell.output };
    }),
    interrupt() {
      if (running.has(shell)) process.kill(-child.pid, "SIGINT");
      return shell.ended;
    },
  };
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text) => {
      shell.output += text;
    });
  }
  running.add(shell);
  return shell;
}

async function succeed(script, cwd = project) {
  const { code, output } = await terminal(script, cwd).ended;
  expect(code, `${script}\n${output}`).toBe(0);
  return output;
}

function applyDiff(diff) {
  const [header, ...lines] = diff.trimEnd().split("\n");
  const side = (other) => lines.flatMap((line) => (line[0] === other ? [] : line.slice(1))).join("\n");
  const file = join(project, header.slice("--- ".length));
  const text = readFileSync(file, "utf8");
  expect(text).toContain(side("+"));
  writeFileSync(file, text.replace(side("+"), side("-")));
}

function contentsOf(folder) {
  return readdirSync(folder, { withFileTypes: true }).map((entry) => {
    const path = join(folder, entry.name);
    return [
      entry.name,
      entry.isDirectory() ? contentsOf(path) : createHash("sha1").update(readFileSync(path)).digest("hex"),
    ];
  });
}

beforeAll(async () => {
  // Packing builds dist/, so it happens in a copy.
  const copy = join(root, "checkout");
  for (const path of ["package.json", "tsconfig.json", "LICENSE", "examples", "scripts", "src"]) {
    cpSync(path, join(copy, path), { recursive: true });
  }
  symlinkSync(resolve("node_modules"), join(copy, "node_modules"));
  await succeed(`npm pack --pack-destination '${root}'`, copy);
  await succeed(blocks("Get the command")[0], root);
  await succeed(blocks("Make the project")[0], root);
});

afterAll(async () => {
  await Promise.all([...running].map((shell) => shell.interrupt()));
  rmSync(root, { recursive: true, force: true });
});

/** Another project, which borrows the tutorial's packages. */
async function newProject(name, flags = "--domain example.com", program = "clusterjob") {
  const folder = join(root, name);
  mkdirSync(folder);
  await succeed(`${program} kit init ${flags}`, folder);
  symlinkSync(join(project, "node_modules"), join(folder, "node_modules"));
  return folder;
}

/** Each of these fails as it loads in a plain ES module bundle. */
function importCommonJs(folder) {
  writeFileSync(join(folder, "src/paths.cjs"), "module.exports = [__dirname, __filename];\n");
  appendFileSync(join(folder, "src/controllers.ts"), 'import "pino";\nimport "prom-client";\nimport "./paths.cjs";\n');
}

describe.concurrent("the packed package", () => {
  test("takes a reader through the tutorial", async ({ expect, onTestFailed }) => {
    onTestFailed(() => {
      for (const { script, output } of running) console.error(`Still running:\n${script}\n${output}`);
    });
    for (const heading of ["Add a webhook", "Add a version"]) {
      await succeed(blocks(heading)[0]);
      blocks(heading, "diff").forEach(applyDiff);
    }
    expect(await succeed(blocks("Check it")[0])).toMatch(/Tests +7 passed/);

    const [startCluster, startOperator] = blocks("Run it");
    const sandbox = terminal(startCluster);
    await expect.poll(() => sandbox.output).toMatch(/^export KUBECONFIG=.+\n/m);
    const kubectl = /kubectl is at (.+)/.exec(sandbox.output)[1];
    const pasted = `${/^export KUBECONFIG=.+/m.exec(sandbox.output)[0]}\nPATH='${dirname(kubectl)}':$PATH\n`;
    async function whileOperatorRuns(script) {
      const release = await takeWebhookPort();
      const operator = terminal(pasted + startOperator);
      void operator.ended.then(release);
      await expect.poll(() => operator.output).toMatch(/Installed in context.*"level"/s);
      const output = await succeed(pasted + script);
      expect((await operator.interrupt()).output).not.toMatch(/"level":"error"/);
      return output;
    }

    const [apply, convertAndRefuse] = blocks("Try it");
    const table = await whileOperatorRuns(`${apply}${convertAndRefuse.trimEnd()} || echo refused`);
    expect(table).toMatch(/^Hello.*denied the request: .*the message must not be a link\nrefused$/m);
    expect(table).toMatch(/^guestbook\S+sample +True +sample.guestbooks.webapp.my.domain/m);
    expect(table).toMatch(/^banner\S+sample +True +sample.banners.webapp.my.domain/m);
    expect(await succeed(`${pasted}kubectl get crd banners.webapp.my.domain -o jsonpath={.spec.scope}`)).toBe(
      "Cluster",
    );

    const samples = BUILT_IN_KINDS.map((builtIn) => JSON.stringify(builtIn.sample));
    writeFileSync(join(root, "samples.json"), samples.join("\n").replaceAll('"enabled"', '"off"'));
    const accepted = await succeed(`${pasted}kubectl create --dry-run=server -f samples.json`, root);
    expect(accepted.match(/sample created/g)).toHaveLength(samples.length);

    blocks("Change it", "diff").forEach(applyDiff);
    const [change] = blocks("Change it");
    expect(await whileOperatorRuns(change)).toMatch(/\nHelloHello$/);
    const tooMany = await terminal(pasted + change.replace('"repeat":2', '"repeat":11')).ended;
    expect(tooMany.output).toContain("less than or equal to 10");

    const deployed = await succeed(pasted + blocks("Deploy it")[0].replace(/^docker .*\n/gm, ""));
    expect(deployed).toContain("deployment.apps/guestbook serverside-applied");
    expect(await succeed(pasted + /`(npm start -- uninstall)`/.exec(TUTORIAL)[1])).toContain("Uninstalled");
    await sandbox.interrupt();
  });

  test("makes a project that is clean with no kind, and with kinds of awkward names", async ({ expect }) => {
    const folder = await newProject("awkward", `--domain example.com --name ${"n".repeat(55)}`);
    await succeed("npm run typecheck && npm run lint && npm test", folder);
    const longGroup = `9${"g".repeat(62)}.${"h".repeat(24)}`;
    const kinds = ["ConfigMap", "Operator", "Class", "Object", "No"].map((kind) => ["dist", kind]);
    kinds.push(["other", "Class"], [longGroup, `K${"k".repeat(58)}`]);
    for (const [group, kind] of kinds) {
      await succeed(`clusterjob kit create api --group ${group} --version v1 --kind ${kind}`, folder);
    }
    const longest = `--group ${longGroup} --kind ${kinds.at(-1)[1]} --version v1alpha`;
    await succeed(`clusterjob kit create api ${longest} && clusterjob kit create webhook ${longest}`, folder);
    await succeed("clusterjob kit create webhook --group apps --kind Deployment --defaulting", folder);
    importCommonJs(folder);
    await succeed("npm pkg set clusterjob.esbuild.legalComments=external", folder);
    appendFileSync(join(folder, "src/paths.cjs"), "//! A notice\n");
    await succeed("npm run typecheck && npm run lint && npm run build", folder);
    expect(readFileSync(join(folder, "dist/main.js.LEGAL.txt"), "utf8")).toContain("A notice");

    // As in the image: the bundle alone, with no package beside it.
    cpSync(join(folder, "dist/main.js"), join(root, "main.mjs"));
    const { items } = JSON.parse(await succeed("node main.mjs manifests --crds-only -o json", root));
    expect(items.map(({ spec }) => `${spec.group} ${spec.names.kind}`).sort()).toEqual(
      kinds.map(([group, kind]) => `${group}.example.com ${kind}`).sort(),
    );
  });

  test("has types that resolve, so that a wrong spec field does not compile", async ({ expect }) => {
    const folder = await newProject("types");
    await succeed("clusterjob -n default kit create api --group a --version v1 --kind Typo", folder);
    await succeed("sed -i s/spec.message/spec.massage/ src/api/a/typo/controller.ts", folder);
    const { output } = await terminal("npm run typecheck -- --skipLibCheck false", folder).ended;
    expect(output).toContain("Property 'massage' does not exist");
    expect(output).not.toMatch(/node_modules\/clusterjob\/\S+: error/);
  });

  test("refuses bad input, and changes nothing", async ({ expect }) => {
    const folder = join(root, "Refusals");
    mkdirSync(folder);
    async function expectRefusal(args, message) {
      const before = contentsOf(folder);
      const result = await terminal(`clusterjob kit ${args}`, folder).ended;
      expect(result, args).toEqual({ code: 2, output: expect.stringMatching(message) });
      expect(contentsOf(folder), args).toEqual(before);
    }
    const init = "init --domain example.com --name fine";
    const api = "create api --group a --version v1 --kind Box";

    await expectRefusal(api, /not the top of an operator project/);
    await expectRefusal(`${init} --domain Example_com`, /"Example_com" cannot be the domain/);
    await expectRefusal("init --domain example.com", /"Refusals" cannot be the operator's name. Give --name/);
    await succeed("touch src package.json", folder);
    await expectRefusal(init, /In the way: package.json, src\./);
    await expectRefusal(api, /Cannot read package.json/);
    await expectRefusal(`${api} --namespaced=no`, /true, false/);

    await succeed(`rm src package.json && clusterjob kit ${init}`, folder);
    await expectRefusal("build", /Cannot load the project's esbuild. Run `npm install`/);
  });

  describeUnless(releaseUnavailable(), "in a project that the release made", () => {
    test("updates the kit, and then adds a version and a webhook", { timeout: 600_000 }, async ({ expect }) => {
      const released = `node '${(await buildRelease()).program}'`;
      const folder = await newProject("released", "--domain example.com", released);
      await succeed(`${released} kit create api --group a --version v1 --kind Box`, folder);
      const webhook = "clusterjob kit create webhook --group a --kind Box";
      expect((await terminal(webhook, folder).ended).output).toContain("Run `clusterjob kit update`");

      // The borrowed packages stand in for `npm install`, since they come from the same archive.
      await succeed(blocks("Update the kit")[0].replace("npm install", ""), folder);
      const dependencyOf = (path) =>
        JSON.parse(readFileSync(join(path, "package.json"), "utf8")).dependencies.clusterjob;
      expect(dependencyOf(folder)).toBe(dependencyOf(project));
      expect(readdirSync(join(folder, "vendor"))).toEqual(expect.arrayContaining(readdirSync(join(project, "vendor"))));

      await succeed(`clusterjob kit create api --group a --version v2 --kind Box && ${webhook}`, folder);
      importCommonJs(folder);
      await succeed("npm run typecheck && npm run lint", folder);
      const { items } = JSON.parse(await succeed("npm start --silent -- manifests --image example -o json", folder));
      expect(items.map(({ kind }) => kind)).toContain("ValidatingWebhookConfiguration");
      const crd = items.find(({ kind }) => kind === "CustomResourceDefinition");
      expect(crd.spec.versions.map(({ name }) => name).sort()).toEqual(["v1", "v2"]);
    });
  });
});

describeUnless(buildahUnavailable(), "the tutorial's Dockerfile", () => {
  test("builds an image that runs the operator, and not as root", { timeout: BUILD_TIMEOUT }, async () => {
    const manifests = ["manifests", "--image", "example"];
    const expected = await succeed(`npm start --silent -- ${manifests.join(" ")}`);
    expect(expected).toContain("guestbooks.webapp.my.domain");
    await withImageOf(project, async (image) => {
      expect(await image.run(...image.entrypoint, ...manifests)).toBe(expected.trim());
      expect(await image.run("node", "--print", "[process.getuid(), process.getgid()].join()")).toBe("65532,65532");
    });
  });
});
