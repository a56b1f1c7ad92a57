import { chown, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { operator } from "../../examples/operators/database/operator.js";
import { Database } from "../../examples/operators/database/resource.js";
import { Namespace, Pod, Secret } from "../../src/kit/core/builtins.js";
import { install } from "../../src/kit/install/install.js";
import { serviceAccountOf } from "../../src/kit/install/objects.js";
import { WEBHOOK_PORT } from "../../src/kit/install/webhooks.js";
import { crdOf } from "../../src/kit/schema/crd.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { OperatorUnderTest } from "../../src/testing/operator-under-test.js";
import { kubectl } from "../support/cli.js";
import { createVolume, publishPodNames } from "../support/database-cluster.js";
import { findDatabaseImage, imageOf } from "../support/database-images.js";
import { describeOnRealNodes } from "../support/real-nodes.js";

const PATIENCE = { timeout: 150_000, interval: 1000 };
const NODES = ["node-1", "node-2"];

/** `client` logs in over TCP to the pod's own server, and takes the password from `variable`. */
const ENGINES = {
  postgresql: {
    client: "psql -h 127.0.0.1 -U postgres -Atc",
    variable: "PGPASSWORD",
    readOnly: "read-only transaction",
    denied: "password authentication failed",
    stopReplica: ["ALTER SYSTEM SET primary_slot_name = 'missing'", "SELECT pg_reload_conf()"],
  },
  mysql: {
    client: "mysql -h 127.0.0.1 -u root -Ne",
    variable: "MYSQL_PWD",
    readOnly: "--super-read-only",
    denied: "Access denied",
    stopReplica: ["STOP REPLICA SQL_THREAD"],
  },
};

describeOnRealNodes("the Database example on real nodes", () => {
  const stopping = new AbortController();
  let sandbox;
  let running;
  let publishing;

  beforeAll(async () => {
    sandbox = await startSandbox({ nodes: NODES.length, simulate: false, crds: [crdOf(Database)] });
    await install(sandbox.client, operator, { withoutDeployment: true });
    const account = await sandbox.kubeconfigFor(serviceAccountOf(operator));
    running = new OperatorUnderTest(operator, account, { webhookPort: WEBHOOK_PORT });
    await running.start();
    publishing = publishPodNames(sandbox, stopping.signal);
  });

  afterAll(async () => {
    stopping.abort();
    await Promise.allSettled([publishing, running?.stop()]);
    await sandbox?.stop();
    await publishing;
  });

  describe.for(Object.keys(ENGINES))("%s", { timeout: 300_000 }, (engine) => {
    const { client, variable, readOnly, denied, stopReplica } = ENGINES[engine];
    const namespace = engine;
    const ref = (name) => ({ name, namespace });
    const inVolume = (ordinal, ...path) => join(sandbox.real.rootOf(NODES[ordinal]), "mnt", engine, ...path);
    const status = async () => (await sandbox.client.get(Database, ref("shop"))).status;
    const storedPassword = async () => atob((await sandbox.client.get(Secret, ref("shop-password"))).data.password);
    const rowsOn = async (pod) => (await sql(pod, "SELECT item FROM shop.orders ORDER BY item")).stdout;
    const insert = (pod, item) => sql(pod, `INSERT INTO shop.orders VALUES ('${item}')`);

    async function sql(pod, statement, password?) {
      const script = `${variable}="$1" ${client} "$2"`;
      const command = ["sh", "-c", script, "sh", password ?? (await storedPassword()), statement];
      return kubectl(sandbox, ["exec", "--namespace", namespace, pod, "--", ...command]);
    }

    /** Runs `act`, then waits until new pods of these names are ready. */
    async function replacing(names, act) {
      const pods = () => Promise.all(names.map((name) => sandbox.client.find(Pod, ref(name))));
      const old = (await pods()).map((pod) => pod.metadata.uid);
      await act();
      const isNewAndReady = (pod) => pod?.status.containerStatuses?.[0].ready && !old.includes(pod.metadata.uid);
      await expect.poll(async () => (await pods()).every(isNewAndReady), PATIENCE).toBe(true);
    }

    async function showLogs() {
      for (const pod of ["shop-0", "shop-1"]) {
        const { stdout, stderr } = await kubectl(sandbox, ["logs", "--namespace", namespace, "--tail=30", pod]);
        console.error(`${pod}:\n${stdout}${stderr}`);
      }
    }

    beforeEach(({ onTestFailed }) => onTestFailed(showLogs));

    it("starts as a restricted pod, over the remains of an interrupted first start", async () => {
      await sandbox.real.loadImage(await findDatabaseImage(engine));
      const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
      await sandbox.client.create(Namespace, { metadata: { name: namespace, labels } });
      for (const [ordinal, node] of NODES.entries()) {
        await mkdir(inVolume(ordinal, "unfinished/data/remains"), { recursive: true });
        // The kubelet does not apply fsGroup to a host path.
        for (const path of ["", "unfinished", "unfinished/data"]) await chown(inVolume(ordinal, path), 999, 999);
        await createVolume(sandbox.client, { namespace, pod: `shop-${ordinal}`, node, path: `/mnt/${engine}` });
      }
      const spec = { engine, replicas: 1, image: imageOf(engine) };
      await sandbox.client.create(Database, { metadata: ref("shop"), spec });
      await expect.poll(status, PATIENCE).toMatchObject({ phase: "Running", readyReplicas: 1 });
    });

    it("gives a replica the rows from before and after it was added, and lets it write none", async () => {
      const create = "CREATE SCHEMA shop; CREATE TABLE shop.orders (item varchar(20) PRIMARY KEY)";
      expect(await sql("shop-0", create)).toMatchObject({ code: 0 });
      expect(await insert("shop-0", "apple")).toMatchObject({ code: 0 });
      await sandbox.client.patch(Database, ref("shop"), { spec: { replicas: 2 } });
      await expect.poll(status, PATIENCE).toMatchObject({ phase: "Running", readyReplicas: 2 });
      expect(await rowsOn("shop-1")).toBe("apple\n");

      expect(await insert("shop-0", "bread")).toMatchObject({ code: 0 });
      await expect.poll(() => rowsOn("shop-1"), PATIENCE).toBe("apple\nbread\n");
      expect((await insert("shop-1", "refused")).stderr).toContain(readOnly);
    });

    it("keeps its rows when the primary's pod is deleted, and the replica follows the new pod", async () => {
      await replacing(["shop-0"], () => sandbox.client.delete(Pod, ref("shop-0")));
      expect(await rowsOn("shop-0")).toBe("apple\nbread\n");
      expect(await insert("shop-0", "cheese")).toMatchObject({ code: 0 });
      await expect.poll(() => rowsOn("shop-1"), PATIENCE).toBe("apple\nbread\ncheese\n");
    });

    it("takes on a new password when its Secret is deleted, and goes on replicating", async () => {
      const old = await storedPassword();
      await replacing(["shop-0", "shop-1"], () => sandbox.client.delete(Secret, ref("shop-password")));
      expect(await insert("shop-0", "dates")).toMatchObject({ code: 0 });
      await expect.poll(() => rowsOn("shop-1"), PATIENCE).toBe("apple\nbread\ncheese\ndates\n");
      for (const pod of ["shop-0", "shop-1"]) expect((await sql(pod, "SELECT 1", old)).stderr).toContain(denied);
    });

    it("does not count a replica that has stopped replicating as ready", async () => {
      await expect.poll(status, PATIENCE).toMatchObject({ phase: "Running" });
      for (const statement of stopReplica) expect(await sql("shop-1", statement)).toMatchObject({ code: 0 });
      await expect.poll(status, PATIENCE).toMatchObject({ phase: "Pending", readyReplicas: 1 });
    });

    it("is deleted with its pods, and the operator has met no error", async () => {
      await sandbox.client.delete(Database, ref("shop"));
      await expect.poll(() => sandbox.client.find(Database, ref("shop")), PATIENCE).toBeUndefined();
      expect(await sandbox.client.list(Pod, { namespace })).toEqual([]);
      expect(running.errors).toEqual([]);
    });
  });
});
