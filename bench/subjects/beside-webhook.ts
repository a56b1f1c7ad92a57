import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { Namespace, Pod } from "../../src/kit/core/builtins.js";
import type { Kind, KubeObject } from "../../src/kit/core/kind.js";
import { createAuthority } from "../../src/sandbox/host/certificates.js";
import { LOOPBACK } from "../../src/sandbox/host/network.js";
import { type Cluster, until } from "../harness/cluster.js";
import { settle } from "../harness/cpu.js";
import type { Measure } from "../harness/measure.js";
import { prepareSmallRuns, watchSmallRuns } from "../harness/small-runs.js";
import { POD_SPEC, RUN, runManifest } from "../harness/workload.js";
import { startController } from "./product.js";

const STUCK = { ...RUN, namespace: "stuck" };
const SMALL_RUNS = 6;
const GAP_MS = 1500;
// The most that Kubernetes allows.
const WEBHOOK_TIMEOUT_SECONDS = 30;

const WebhookConfiguration: Kind<KubeObject & { webhooks: object[] }> = {
  group: "admissionregistration.k8s.io",
  version: "v1",
  kind: "ValidatingWebhookConfiguration",
  plural: "validatingwebhookconfigurations",
  namespaced: false,
};

/** Makes every pod create in a new namespace hang. The returned function counts the webhook's calls since then. */
async function startHangingWebhook({ client, signal }: Cluster): Promise<() => number> {
  const authority = await createAuthority();
  const { certificate, key } = await authority.issue("CN=hanging", [LOOPBACK]);
  let calls = 0;
  const server = createServer({ cert: certificate, key }, () => calls++);
  await once(server.listen({ port: 0, host: LOOPBACK, signal }), "listening");
  await client.create(Namespace, { metadata: { name: STUCK.namespace } });
  const webhook = {
    name: "hanging.example.com",
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    timeoutSeconds: WEBHOOK_TIMEOUT_SECONDS,
    clientConfig: {
      url: `https://${LOOPBACK}:${(server.address() as AddressInfo).port}`,
      caBundle: Buffer.from(authority.certificate).toString("base64"),
    },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["pods"], operations: ["CREATE"] }],
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": STUCK.namespace } },
  };
  await client.create(WebhookConfiguration, { metadata: { name: "hanging" }, webhooks: [webhook] });

  const called = once(server, "request");
  await until(async () => {
    // It is refused until the namespace has its service account, and admitted until the webhook is in force.
    const probe = client.create(Pod, { metadata: STUCK, spec: POD_SPEC }, { dryRun: true }).catch(() => {});
    await Promise.race([probe, called]);
    return calls > 0;
  });
  const probes = calls;
  return () => calls - probes;
}

/** Times small runs, one after another, while a large run in another namespace waits for a webhook. */
export const measureBesideWebhook: Measure = async (cluster, workload, programs) => {
  const webhookCalls = await startHangingWebhook(cluster);
  const runs = await prepareSmallRuns(cluster, SMALL_RUNS);
  const timer = await watchSmallRuns(cluster, runs);
  const controller = await startController(cluster, programs);
  await settle();
  await cluster.client.create(ClusterJob, { ...runManifest(workload), metadata: STUCK });
  await until(() => webhookCalls() > 0);
  for (const run of runs) {
    await timer.time(run);
    await sleep(GAP_MS);
  }
  if (cluster.simulated.executions.some(({ namespace }) => namespace === STUCK.namespace))
    throw new Error("The webhook let a pod through.");
  return { ...controller.usage(), ...timer.figures(), webhookCalls: webhookCalls() };
};
