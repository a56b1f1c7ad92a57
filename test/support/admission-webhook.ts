import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { ConfigMap } from "../../src/kit/core/builtins.js";
import { createAuthority } from "../../src/sandbox/host/certificates.js";

const GROUP_OF = { jobs: "batch", clusterjobs: "cluster-batch.beer1.com", clustercronjobs: "cluster-batch.beer1.com" };

/**
 * Starts an admission webhook on loopback, and resolves once the API server calls it.
 *
 * `resources` are plurals, such as "pods" or "pods/eviction". It sees those in `namespace`, or, for nodes, those that
 * have `labels`. `handler` gets the object and the whole AdmissionRequest. It returns nothing to admit the object,
 * `{ patch }` with a JSON patch if the webhook is `mutating`, or `{ deny: message, code }`, where the code is optional.
 */
export async function startWebhook(
  client,
  { resources, operations = ["CREATE"], namespace, labels, mutating = false, timeoutSeconds = 10 },
  handler,
) {
  const name = `webhook-${randomUUID().slice(0, 8)}`;
  const authority = await createAuthority();
  const { certificate, key } = await authority.issue(`CN=${name}`, ["127.0.0.1"]);
  let inForce = false;
  const server = createServer({ cert: certificate, key }, async (incoming, outgoing) => {
    // The API server hangs up when its own client does.
    const review = await json(incoming).catch(() => undefined);
    if (!review) return;
    const { apiVersion, kind, request } = review;
    const isProbe = incoming.url.startsWith("/probe");
    inForce ||= isProbe;
    const answer = isProbe ? undefined : await handler(request.object ?? request.oldObject, request);
    outgoing.setHeader("Content-Type", "application/json");
    outgoing.end(JSON.stringify({ apiVersion, kind, response: { uid: request.uid, ...responseOf(answer) } }));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");

  const hook = (path, resources, operations) => ({
    name: `${path}.example.com`,
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    clientConfig: {
      url: `https://127.0.0.1:${(server.address() as AddressInfo).port}/${path}`,
      caBundle: Buffer.from(authority.certificate).toString("base64"),
    },
    rules: resources.map((resource) => ({
      apiGroups: [GROUP_OF[resource.split("/")[0]] ?? ""],
      apiVersions: ["*"],
      resources: [resource],
      operations,
    })),
  });
  const kind = configurationKind(mutating ? "Mutating" : "Validating");
  const webhooks = [
    {
      ...hook("policy", resources, operations),
      namespaceSelector: { matchLabels: namespace && { "kubernetes.io/metadata.name": namespace } },
      objectSelector: { matchLabels: labels },
      timeoutSeconds,
    },
    // The API server loads a configuration as a whole, so once it calls this hook it calls the other too.
    { ...hook("probe", ["configmaps"], ["CREATE"]), objectSelector: { matchLabels: { probe: name } } },
  ];
  await client.create(kind, { metadata: { name }, webhooks });
  async function probeUntil(wanted) {
    const probe = { metadata: { name, namespace: "default", labels: { probe: name } } };
    for (;;) {
      inForce = false;
      await client.create(ConfigMap, probe, { dryRun: true });
      if (inForce === wanted) return;
      await sleep(50);
    }
  }
  await probeUntil(true);

  return {
    /** Resolves once the API server no longer calls it. A webhook that is not removed ends with the test's process. */
    async remove() {
      await client.delete(kind, { name });
      await probeUntil(false);
      server.close();
    },
  };
}

function configurationKind(type) {
  const kind = `${type}WebhookConfiguration`;
  const plural = `${kind.toLowerCase()}s`;
  return { group: "admissionregistration.k8s.io", version: "v1", kind, plural, namespaced: false };
}

function responseOf({ patch, deny, code } = {}) {
  if (deny) return { allowed: false, status: { message: deny, code } };
  if (!patch) return { allowed: true };
  return { allowed: true, patchType: "JSONPatch", patch: Buffer.from(JSON.stringify(patch)).toString("base64") };
}
