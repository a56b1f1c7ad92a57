import { defineKind, defineWebhook } from "clusterjob/kit";
import { Database } from "./resource.js";

const StorageClass = defineKind({ group: "storage.k8s.io", version: "v1", kind: "StorageClass", scope: "Cluster" });
const IS_DEFAULT = "storageclass.kubernetes.io/is-default-class";

/** A misspelt class would leave the pods Pending, and cannot be edited. CEL cannot check it: it sees no other object. */
export const webhook = defineWebhook(Database, {
  permissions: [{ kind: StorageClass, verbs: ["list"] }],

  async validate({ spec: { storageClass } }, { old, client, warn }) {
    // Only new objects are checked, so that a Database can still be changed and deleted once its class is gone.
    if (old) return;
    const classes = (await client.list(StorageClass)).map(({ metadata }) => metadata);
    if (storageClass && !classes.some(({ name }) => name === storageClass)) {
      return `there is no StorageClass "${storageClass}"; see \`kubectl get storageclasses\``;
    }
    if (!storageClass && !classes.some(({ annotations }) => annotations?.[IS_DEFAULT] === "true")) {
      warn("the cluster has no default StorageClass, so the pods wait until someone creates their volumes");
    }
  },
});
