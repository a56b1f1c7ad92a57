import {
  conditionFor,
  defineController,
  defineOperator,
  PersistentVolumeClaim,
  Secret,
  Service,
  StatefulSet,
} from "clusterjob/kit";
import { LABEL, secretFor, secretNameOf, servicesFor, statefulSetFor } from "./children.js";
import { Database } from "./resource.js";
import { DatabaseV2 } from "./v2.js";
import { webhook } from "./webhook.js";

/**
 * Refuses to adopt an orphaned StatefulSet whose engine or storage differs. The CRD forbids editing those fields, but
 * it cannot stop someone from deleting the Database with --cascade=orphan and creating a different one.
 */
function refuseMismatchedOrphan({ spec }: Database, found: StatefulSet | undefined): void {
  if (!found || found.metadata?.ownerReferences?.length) return;
  const engine = found.spec?.template.spec?.containers[0]?.ports?.[0]?.name;
  const { resources, storageClassName } = found.spec?.volumeClaimTemplates?.[0]?.spec ?? {};
  const size = resources?.requests?.storage;
  if (engine === spec.engine && size === spec.storage && storageClassName === spec.storageClass) return;
  const storage = `${size} of ${storageClassName ?? "the default class"}`;
  throw new Error(
    `A StatefulSet of this name has engine ${engine} and storage ${storage}. Use those, or another name.`,
  );
}

const controller = defineController({
  for: Database,
  owns: [Secret, Service, StatefulSet],
  permissions: [{ kind: PersistentVolumeClaim, verbs: ["list", "delete"] }],

  async reconcile(database, { apply, child }) {
    refuseMismatchedOrphan(database, await child(StatefulSet, database.metadata.name));
    const secret = secretFor(database, await child(Secret, secretNameOf(database)));
    await apply(Secret, secret);
    for (const service of servicesFor(database)) await apply(Service, service);
    const { metadata, status } = await apply(StatefulSet, statefulSetFor(database, secret));

    const wanted = database.spec.replicas;
    const { observedGeneration, replicas = 0, updatedReplicas, readyReplicas = 0 } = status ?? {};
    const isCurrent = observedGeneration === metadata.generation && replicas === wanted && updatedReplicas === wanted;
    const isReady = isCurrent && readyReplicas === wanted;
    const ready = conditionFor(database, {
      type: "Ready",
      status: isReady ? "True" : "False",
      reason: isReady ? "PodsReady" : isCurrent ? "PodsNotReady" : "RollingOut",
      message: `${readyReplicas} of ${wanted} pods are ready`,
    });
    const phase = isReady ? "Running" : "Pending";
    const selector = `${LABEL}=${database.metadata.name}`;
    return { status: { phase, replicas, readyReplicas, selector, conditions: [ready] } };
  },

  finalizer: {
    name: "myapp.example.com/cleanup",
    async cleanUp({ metadata }, { client, deleteChild }) {
      // `kubectl delete --cascade=orphan` leaves the pods running, and they need their volumes.
      if (metadata.finalizers?.includes("orphan")) return;
      // Delete the StatefulSet first, or it would recreate the claims. Foreground deletion also waits for its pods.
      if (await deleteChild(StatefulSet, metadata.name, { propagationPolicy: "Foreground" })) return "waiting";
      // A StatefulSet that is still there is not this Database's, and neither are its claims.
      if (await client.find(StatefulSet, metadata)) return;
      // By label, since the claim data-db-1-0 looks like one of `db` but belongs to `db-1`.
      const own = { namespace: metadata.namespace, labelSelector: `${LABEL}=${metadata.name}` };
      for (const claim of await client.list(PersistentVolumeClaim, own)) {
        await client.delete(PersistentVolumeClaim, claim.metadata);
      }
    },
  },
});

export const operator = defineOperator({
  name: "database",
  controllers: [controller],
  webhooks: [webhook],
  versions: [DatabaseV2],
});
