import { execFile } from "node:child_process";
import { devNull } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { Deployment, Pod } from "clusterjob/kit";
import { afterAll, beforeAll, expect, test } from "vitest";
import { findNodePrograms } from "../../src/sandbox/programs/node-programs.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { kubectl } from "../support/cli.js";
import { buildImage } from "../support/images.js";
import { describeOnRealNodes } from "../support/real-nodes.js";

const IMAGE = "sandbox.local/web:test";
const SERVE = "echo $GREETING $HOSTNAME > /tmp/index.html; exec /bin/busybox httpd -f -p 80 -h /tmp";

function example(args, kubeconfig = devNull) {
  const env = { PATH: process.env.PATH, KUBECONFIG: kubeconfig };
  const run = promisify(execFile)(process.execPath, ["scripts/example.js", ...args], { env });
  return {
    child: run.child,
    ended: run.then(
      (output) => ({ code: 0, ...output }),
      (failure) => failure,
    ),
  };
}

test("an unknown example lists the names", async () => {
  const { code, stderr } = await example(["nothing"]).ended;
  expect(code).toBe(2);
  expect(stderr).toMatch(/no example "nothing".*guestbook, superservice/);
});

test("an example's exit code is passed on", async () => {
  expect(await example(["guestbook", "nothing"]).ended).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("unknown command"),
  });
});

describeOnRealNodes("the examples, on a real node", () => {
  let sandbox: Awaited<ReturnType<typeof startSandbox>>;
  beforeAll(async () => {
    sandbox = await startSandbox({ nodes: 1, simulate: false });
    const archive = join(sandbox.directory, "web.tar");
    const programs = { "/bin/busybox": (await findNodePrograms()).busybox };
    await buildImage(archive, { name: IMAGE, programs, entrypoint: ["/bin/busybox", "sh", "-c", SERVE] });
    await sandbox.real.loadImage(archive);
  });
  afterAll(() => sandbox?.stop());

  async function get(path) {
    const { stdout, stderr } = await kubectl(sandbox, ["get", "--raw", `/api/v1/namespaces/default/${path}/proxy/`]);
    return stdout || stderr;
  }

  /** Runs the controller under its own service account, and gives it the sample with `spec` merged in. */
  async function runSample(name, spec, { expect, onTestFinished }) {
    expect(await example([name, "install"], sandbox.kubeconfig).ended).toMatchObject({ code: 0 });
    const account = { name, namespace: `${name}-system` };
    // Its image does not exist: the controller runs from source instead.
    await sandbox.client.delete(Deployment, account);
    const sample = await kubectl(sandbox, [
      "patch",
      "--local",
      "--type=merge",
      "--output=json",
      `--filename=examples/operators/${name}/sample.yaml`,
      `--patch=${JSON.stringify({ spec })}`,
    ]);
    expect(await kubectl(sandbox, ["apply", "--filename=-"], { input: sample.stdout })).toMatchObject({ code: 0 });
    const controller = example([name, "controller"], await sandbox.kubeconfigFor(account));
    onTestFinished(() => controller.child.kill("SIGKILL"));
    return controller;
  }

  async function expectCleanStop({ child, ended }, expect) {
    child.kill("SIGTERM");
    const { code, stdout, stderr } = await ended;
    expect(code).toBe(0);
    expect(stdout + stderr).not.toContain("forbidden");
  }

  const podNames = async (app) =>
    (await sandbox.client.list(Pod, { labelSelector: `app=${app}` })).map(({ metadata }) => metadata.name);
  const table = async (kind) => (await kubectl(sandbox, ["get", kind, "--no-headers"])).stdout;
  const SLOWLY = { interval: 500 };

  test.concurrent("each of a Guestbook's pods answers HTTP", async (context) => {
    const { expect } = context;
    const controller = await runSample("guestbook", { image: IMAGE }, context);
    await expect.poll(() => table("guestbooks"), SLOWLY).toMatch(/^guestbook-sample +2 +Running/);
    const pods = await podNames("guestbook-sample");
    expect(pods).toHaveLength(2);
    for (const pod of pods) await expect.poll(() => get(`pods/${pod}:80`), SLOWLY).toBe(`${pod}\n`);
    await expectCleanStop(controller, expect);
  });

  test.concurrent("a SuperService's pods get its envs, and answer HTTP through its Service", async (context) => {
    const { expect } = context;
    const envs = [{ name: "GREETING", value: "welcome" }];
    const ports = [{ port: 8080, targetPort: 80 }];
    const controller = await runSample("superservice", { image: IMAGE, envs, ports }, context);
    await expect.poll(() => table("superservices"), SLOWLY).toMatch(/^nginx-app +2 +2 +0/);
    const answers = (await podNames("nginx-app")).map((pod) => `welcome ${pod}\n`);
    await expect.poll(() => get("services/nginx-app:8080"), SLOWLY).toBeOneOf(answers);
    await expectCleanStop(controller, expect);
  });
});
