import { execFile } from "node:child_process";
import { devNull } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Deployment, Namespace, PersistentVolumeClaim, Pod, Secret, StatefulSet } from "clusterjob/kit";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Database } from "../../examples/operators/database/resource.js";
import { DatabaseV2 } from "../../examples/operators/database/v2.js";
import { Lease } from "../../src/kit/core/builtins.js";
import { findNodePrograms } from "../../src/sandbox/programs/node-programs.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { kubectl } from "../support/cli.js";
import { buildExampleImage, buildImage } from "../support/images.js";
import { describeOnRealNodes } from "../support/real-nodes.js";
import { takeWebhookPort } from "../support/webhook-port.js";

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
    sandbox = await startSandbox({ nodes: 1, simulate: false, storage: {} });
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

  test.concurrent("a claim gets a volume that any user can write, and that outlasts a pod", async ({ expect }) => {
    const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
    await sandbox.client.create(PersistentVolumeClaim, { metadata: { name: "notes" }, spec: claim });
    for (const name of ["first", "second"]) {
      const command = ["sh", "-ec", "hostname >> /data/notes; cat /data/notes"];
      const spec = {
        restartPolicy: "Never",
        securityContext: { runAsUser: 999 },
        containers: [{ name, image: "busybox:1.36", command, volumeMounts: [{ name: "data", mountPath: "/data" }] }],
        volumes: [{ name: "data", persistentVolumeClaim: { claimName: "notes" } }],
      };
      await sandbox.client.create(Pod, { metadata: { name }, spec });
      await expect.poll(async () => (await sandbox.client.get(Pod, { name })).status.phase, SLOWLY).toBe("Succeeded");
    }
    expect((await kubectl(sandbox, ["logs", "second"])).stdout).toBe("first\nsecond\n");
  });

  const database = (line) => example(["database", ...line.split(" ")], sandbox.kubeconfig);
  async function expectSuccess({ ended }) {
    const { code, stderr } = await ended;
    expect(code, stderr).toBe(0);
  }
  // Its pod waits for an image, which costs nothing.
  const SPEC = { engine: "mysql", replicas: 1, image: "sandbox.local/absent:1" };
  const REFUSAL = 'there is no StorageClass "absent"';
  const tryClass = (className) =>
    sandbox.client.create(
      DatabaseV2,
      { metadata: { name: "trial" }, spec: { ...SPEC, storage: { className } } },
      { dryRun: true },
    );

  describe("Database's operator, as two pods", () => {
    const namespace = "database-system";
    const shop = { name: "shop" };
    const leader = async () =>
      (await sandbox.client.get(Lease, { name: "database", namespace })).spec.holderIdentity?.split("_")[0];
    const pods = () => sandbox.client.list(Pod, { namespace });
    const readiness = async () =>
      (await pods()).map(({ metadata, status }) => !metadata.deletionTimestamp && status.containerStatuses?.[0].ready);
    const webhookConfigurations = async () =>
      (await kubectl(sandbox, ["get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-oname"]))
        .stdout;

    /** The fingerprint of the certificate that each pod serves. */
    async function served() {
      const script = `const socket = tls.connect({ host: "127.0.0.1", port: 9443, rejectUnauthorized: false }, () => {
        console.log(socket.getPeerCertificate().fingerprint256);
        socket.destroy();
      })`;
      const ask = async ({ metadata }) => {
        const { stdout } = await kubectl(sandbox, ["exec", "-n", namespace, metadata.name, "--", "node", "-e", script]);
        expect(stdout).toMatch(/^[0-9A-F:]{95}\n$/);
        return stdout;
      };
      return Promise.all((await pods()).map(ask));
    }

    /** Sends requests that need the webhook and the conversion, from before `disturb` until after it. */
    async function expectNoRefusalDuring(disturb) {
      const failures = [];
      let rounds = 0;
      let sending = true;
      // The client would hide a failed GET by sending it again.
      const path = "/apis/myapp.example.com/v2/namespaces/default/databases/shop";
      const read = () => sandbox.client.request({ method: "GET", path, retry: false });
      const requests = [
        () => tryClass("sandbox"),
        () => expect(tryClass("absent")).rejects.toThrow(REFUSAL),
        async () => expect((await read()).spec.storage).toEqual({ size: "2Gi" }),
        () => sandbox.client.patch(DatabaseV2, shop, { metadata: { labels: { round: String(rounds) } } }),
      ];
      const stream = (async () => {
        for (; sending; rounds++) {
          const sent = requests.map((send) => send().catch(({ message }) => failures.push(message)));
          await Promise.all([...sent, sleep(100)]);
        }
      })();
      const moreRounds = (seen = rounds) => expect.poll(() => rounds).toBeGreaterThan(seen + 5);
      try {
        await moreRounds();
        await disturb();
        await moreRounds();
      } finally {
        sending = false;
        await stream;
      }
      expect(failures).toEqual([]);
    }

    test("starts from a first install, refuses a bad object, and serves both versions", async () => {
      const [archive, image] = [join(sandbox.directory, "database.tar"), "sandbox.local/database:test"];
      await buildExampleImage(archive, image, "database");
      await sandbox.real.loadImage(archive);
      const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
      await sandbox.client.create(Namespace, { metadata: { name: namespace, labels } });
      await expectSuccess(database(`install --image ${image}`));
      await expect.poll(readiness, SLOWLY).toEqual([true, true]);

      await expect(tryClass("absent")).rejects.toThrow(REFUSAL);
      await sandbox.client.create(DatabaseV2, { metadata: shop, spec: { ...SPEC, storage: { size: "2Gi" } } });
      expect((await sandbox.client.get(Database, shop)).spec).toEqual({ ...SPEC, storage: "2Gi" });
      await expect.poll(() => sandbox.client.find(StatefulSet, shop), SLOWLY).toBeDefined();
    });

    test("refuses no request while the leader is deleted", () =>
      expectNoRefusalDuring(async () => {
        const name = await leader();
        await sandbox.client.delete(Pod, { name, namespace });
        await expect.poll(() => sandbox.client.find(Pod, { name, namespace }), SLOWLY).toBeUndefined();
        await expect.poll(readiness, SLOWLY).toEqual([true, true]);
        await expect.poll(leader, SLOWLY).toBeOneOf((await pods()).map(({ metadata }) => metadata.name));
      }));

    test("refuses no request across a rotation of the certificate", () =>
      expectNoRefusalDuring(async () => {
        const [old, other] = await served();
        expect(other).toBe(old);
        const annotations = { "kit.cluster-batch.beer1.com/rotate": "1" };
        await sandbox.client.patch(Secret, { name: "database-webhook", namespace }, { metadata: { annotations } });
        await expect.poll(served, { interval: 2000 }).not.toContain(old);
        // The API server keeps its connections, and sees the new certificate only on new ones.
        for (const { metadata } of await pods()) {
          await sandbox.client.delete(Pod, metadata);
          await expect.poll(readiness, SLOWLY).toEqual([true, true]);
        }
      }));

    test("leaves no webhook behind", async () => {
      await sandbox.client.delete(Database, shop);
      await expect.poll(() => sandbox.client.find(Database, shop), SLOWLY).toBeUndefined();
      expect(await webhookConfigurations()).toContain("database");
      await expectSuccess(database("uninstall"));
      expect(await webhookConfigurations()).toBe("");
      expect((await kubectl(sandbox, ["get", "crds", "-oname"])).stdout).not.toContain("databases");
    });
  });

  test("Database's controller, on this machine, takes over what the one-version CRD stored", async ({
    onTestFinished,
  }) => {
    const run = async (line) => expect(await kubectl(sandbox, line.split(" "))).toMatchObject({ code: 0 });
    await run("apply --server-side --field-manager=database -f test/examples/database-v1.crd.yaml");
    await run("wait --for=condition=Established crd/databases.myapp.example.com");
    const old = await sandbox.client.create(Database, { metadata: { name: "old" }, spec: { ...SPEC, storage: "3Gi" } });
    const status = { phase: "Pending", readyReplicas: 0, conditions: [] };
    await sandbox.client.replace(Database, { ...old, status }, { subresource: "status" });

    await expectSuccess(database("install --crds-only"));
    onTestFinished(await takeWebhookPort());
    const controller = database("controller");
    onTestFinished(() => controller.child.kill("SIGKILL") && controller.ended);
    await Promise.race([
      expect.poll(() => sandbox.client.find(StatefulSet, old.metadata), SLOWLY).toBeDefined(),
      controller.ended.then(({ stderr }) => Promise.reject(new Error(stderr))),
    ]);
    await expect(tryClass("absent")).rejects.toThrow(REFUSAL);
    expect((await sandbox.client.get(DatabaseV2, old.metadata)).spec).toEqual({ ...SPEC, storage: { size: "3Gi" } });
    await run("scale databases.v2.myapp.example.com old --replicas=2");
    await expect
      .poll(() => sandbox.client.get(Database, old.metadata), SLOWLY)
      .toMatchObject({ spec: { ...old.spec, replicas: 2 }, status: { replicas: 2 } });
    await expectCleanStop(controller, expect);
  });
});
