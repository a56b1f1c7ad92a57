import { ClusterRole, ClusterRoleBinding } from "../kit/core/builtins.js";
import { type ObjectRef, ServiceAccount } from "../kit/index.js";
import type { Extra } from "../kit/runtime/operator.js";

const name = "clusterjob-maintenance";
const feature = {
  name: "maintenance",
  description: "the controller's rights to patch nodes and evict pods, which maintenance and NodeSetup need",
};

/** The controller's rights for `maintenance`, apart from its others so that an installation can leave them out. */
export function maintenanceRole(controller: Required<ObjectRef>): [Extra<ClusterRole>, Extra<ClusterRoleBinding>] {
  const rules = [
    { apiGroups: [""], resources: ["nodes"], verbs: ["get", "patch"] },
    // A drain looks up the volumes of the pods that stay, so that it does not wait for those to be unmounted.
    { apiGroups: [""], resources: ["persistentvolumeclaims", "persistentvolumes"], verbs: ["get"] },
    { apiGroups: [""], resources: ["pods/eviction"], verbs: ["create"] },
  ];
  const roleRef = { apiGroup: ClusterRole.group, kind: ClusterRole.kind, name };
  const subjects = [{ kind: ServiceAccount.kind, ...controller }];
  return [
    { kind: ClusterRole, name, feature, body: { rules } },
    { kind: ClusterRoleBinding, name, feature, body: { roleRef, subjects } },
  ];
}
