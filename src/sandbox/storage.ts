import { chmod, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { Informer } from "../kit/cache/informer.js";
import { defineSource } from "../kit/cache/source.js";
import type { Client } from "../kit/client/client.js";
import { PersistentVolume, PersistentVolumeClaim } from "../kit/core/builtins.js";
import { isAlreadyExists, messageOf } from "../kit/core/errors.js";
import { keyOf, type Stored } from "../kit/core/kind.js";
import { WorkQueue } from "../kit/runtime/queue.js";
import { defineKind } from "../kit/schema/resource.js";
import type { RealNodes } from "./real/real-nodes.js";

const PROVISIONER = "sandbox.local/folder";
const VOLUMES_FOLDER = "/var/lib/volumes";
// The annotations by which Kubernetes and an external provisioner talk to each other.
const WANTED_FROM = "volume.kubernetes.io/storage-provisioner";
const SELECTED_NODE = "volume.kubernetes.io/selected-node";
const PROVISIONED_BY = "pv.kubernetes.io/provisioned-by";

const StorageClass = defineKind({ group: "storage.k8s.io", version: "v1", kind: "StorageClass", scope: "Cluster" });

export interface StorageOptions {
  /** Makes no volume for a namespace in which somebody has reserved one by hand, so a test can keep a claim unbound. */
  yieldToOwnVolumes?: boolean;
}

type Claim = Stored<PersistentVolumeClaim>;

const waitingClaims = defineSource(PersistentVolumeClaim, {
  project: (claim) =>
    claim.metadata.annotations?.[WANTED_FROM] === PROVISIONER && !claim.spec?.volumeName ? claim : undefined,
});
const releasedVolumes = defineSource(PersistentVolume, {
  project: (volume) =>
    isOurs(volume) && volume.status?.phase === "Released" && volume.spec?.persistentVolumeReclaimPolicy === "Delete"
      ? volume
      : undefined,
});

/**
 * Creates the default StorageClass, and gives its claims volumes until the returned function is called. On a real node a
 * volume is a folder, which stays until the sandbox is removed.
 */
export async function provideStorage(
  client: Client,
  real: RealNodes | undefined,
  { yieldToOwnVolumes }: StorageOptions,
): Promise<() => void> {
  await client.create(StorageClass, {
    metadata: { name: "sandbox", annotations: { "storageclass.kubernetes.io/is-default-class": "true" } },
    provisioner: PROVISIONER,
    // A folder is on one node, so the scheduler chooses that first.
    volumeBindingMode: real ? "WaitForFirstConsumer" : "Immediate",
  });
  const stopping = new AbortController();

  async function forEach<T extends Stored<PersistentVolume> | Claim>(
    informer: Informer<T>,
    act: (object: T) => Promise<void>,
  ): Promise<void> {
    const queue = new WorkQueue({
      async work(key) {
        const [name = "", namespace] = key.split("/").reverse();
        const object = informer.store.get({ name, namespace });
        if (object) await act(object);
      },
      onError(error, key) {
        if (!stopping.signal.aborted) process.emitWarning(`The sandbox's storage, at ${key}: ${messageOf(error)}`);
      },
    });
    informer.onChange((next) => next && queue.add(keyOf(next.metadata)));
    stopping.signal.addEventListener("abort", () => void queue.stop());
    await informer.start(stopping.signal);
  }

  try {
    await forEach(new Informer(client, waitingClaims), async (claim) => {
      if (yieldToOwnVolumes && (await hasOwnVolumes(client, claim))) return;
      await provision(client, claim, real);
    });
    await forEach(new Informer(client, releasedVolumes), ({ metadata }) => client.delete(PersistentVolume, metadata));
  } catch (error) {
    stopping.abort();
    throw error;
  }
  return () => stopping.abort();
}

function isOurs({ metadata }: PersistentVolume): boolean {
  return metadata?.annotations?.[PROVISIONED_BY] === PROVISIONER;
}

async function hasOwnVolumes(client: Client, { metadata }: Claim): Promise<boolean> {
  const volumes = await client.list(PersistentVolume);
  return volumes.some((volume) => !isOurs(volume) && volume.spec?.claimRef?.namespace === metadata.namespace);
}

async function provision(client: Client, { metadata, spec }: Claim, real?: RealNodes): Promise<void> {
  const { namespace, name, uid, annotations } = metadata;
  const path = `${VOLUMES_FOLDER}/${uid}`;
  const node = annotations?.[SELECTED_NODE];
  if (real) {
    if (!node) return;
    const folder = join(real.rootOf(node), path);
    await mkdir(folder, { recursive: true });
    // The kubelet does not apply fsGroup to a host path, and the pod may run as any user.
    await chmod(folder, 0o777);
  }
  const onNode = node && { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [node] }] };
  try {
    await client.create(PersistentVolume, {
      metadata: { name: `pvc-${uid}`, annotations: { [PROVISIONED_BY]: PROVISIONER } },
      spec: {
        claimRef: { namespace, name, uid },
        storageClassName: spec?.storageClassName,
        accessModes: spec?.accessModes,
        volumeMode: spec?.volumeMode,
        capacity: spec?.resources?.requests,
        persistentVolumeReclaimPolicy: "Delete",
        hostPath: { path },
        ...(onNode && { nodeAffinity: { required: { nodeSelectorTerms: [onNode] } } }),
      },
    });
  } catch (error) {
    if (!isAlreadyExists(error)) throw error;
  }
}
