import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Pod } from "../../src/kit/core/builtins.js";

const PersistentVolume = { group: "", version: "v1", kind: "PersistentVolume", plural: "persistentvolumes" };
const EndpointSlice = { group: "discovery.k8s.io", version: "v1", kind: "EndpointSlice", plural: "endpointslices" };
const MARK = "# Services\n";

/** Stands in for a provisioner: makes the volume for one pod's claim, at `path` on `node`. */
export function createVolume(client, { namespace, pod, node = "node-1", path = "/mnt/unused" }) {
  const onNode = { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [node] }] };
  return client.create(PersistentVolume, {
    metadata: { name: `${namespace}-${pod}` },
    spec: {
      capacity: { storage: "10Gi" },
      accessModes: ["ReadWriteOnce"],
      claimRef: { namespace, name: `data-${pod}` },
      hostPath: { path },
      nodeAffinity: { required: { nodeSelectorTerms: [onNode] } },
    },
  });
}

/**
 * Stands in for cluster DNS until `signal` aborts: keeps `<pod>.<service>` in the hosts file of every pod, for the
 * ready endpoints that DNS would answer with.
 */
export async function publishPodNames({ client, real }, signal) {
  while (!signal.aborted) {
    const lines = (await client.list(EndpointSlice)).flatMap(({ metadata, endpoints }) =>
      (endpoints ?? [])
        .filter(({ hostname, conditions }) => hostname && conditions.ready)
        .map(
          ({ addresses, hostname }) => `${addresses[0]} ${hostname}.${metadata.labels["kubernetes.io/service-name"]}\n`,
        ),
    );
    for (const { metadata, spec } of await client.list(Pod, { fieldSelector: "status.phase=Running" })) {
      const file = join(real.rootOf(spec.nodeName), "var/lib/kubelet/pods", metadata.uid, "etc-hosts");
      await replaceAfterMark(file, lines.join("")).catch((error) => {
        const podIsGone = error.code === "ENOENT";
        if (!podIsGone) throw error;
      });
    }
    await sleep(500);
  }
}

async function replaceAfterMark(file, text) {
  const old = await readFile(file, "utf8");
  const next = old.split(MARK)[0] + MARK + text;
  if (next !== old) await writeFile(file, next);
}
