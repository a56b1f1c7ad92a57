import { apiVersionOf, type Kind, type KubeObject, type ObjectMeta, type ObjectRef } from "./kind.js";

/** The kit sets this label on every child that it applies. The value is the operator's name. */
export const MANAGED_BY_LABEL = "app.kubernetes.io/managed-by";

export type OwnerReference = NonNullable<ObjectMeta["ownerReferences"]>[number];

/**
 * The owner reference that makes `owner` a child's controller, so that deleting the owner deletes the child. `apply`
 * sets it for you, so you need it only for a child that you create with the client. Give such a child the label below,
 * with the operator's name. Without it, the child causes no reconcile and is not among `children`.
 *
 * @example
 * declare const owner: ObjectOf<typeof Deployment>;
 * const metadata = {
 *   generateName: "backup-",
 *   namespace: owner.metadata.namespace,
 *   labels: { "app.kubernetes.io/managed-by": "backups" },
 *   ownerReferences: [ownerReferenceTo(Deployment, owner)],
 * };
 */
export function ownerReferenceTo(kind: Kind, owner: { metadata: { name: string; uid: string } }): OwnerReference {
  const { name, uid } = owner.metadata;
  return { apiVersion: apiVersionOf(kind), kind: kind.kind, name, uid, controller: true, blockOwnerDeletion: true };
}

/**
 * The object that controls `child`, if it is of the given kind. The API version does not matter.
 *
 * @example
 * declare const pod: Pod;
 * const jobName = controllerOf(pod, Job)?.name;
 */
export function controllerOf(child: KubeObject, kind: Kind): (ObjectRef & { uid: string }) | undefined {
  const owner = child.metadata?.ownerReferences?.find((reference) => reference.controller);
  if (owner?.kind !== kind.kind || (owner.apiVersion.split("/").at(-2) ?? "") !== kind.group) return undefined;
  return { name: owner.name, namespace: kind.namespaced ? child.metadata?.namespace : undefined, uid: owner.uid };
}
