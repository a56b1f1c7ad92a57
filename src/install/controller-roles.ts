// The controller's rights that an installation can leave out. Each is a role of its own.

import { ClusterRole, ClusterRoleBinding } from "../kit/core/builtins.js";
import { type ObjectRef, ServiceAccount } from "../kit/index.js";
import type { Extra, Feature } from "../kit/runtime/definitions/operator.js";

const ROLES: { feature: Feature; rules: ClusterRole["rules"] }[] = [
  {
    feature: {
      name: "maintenance",
      description: "the controller's rights to patch nodes and evict pods, which maintenance and NodeSetup need",
    },
    rules: [
      { apiGroups: [""], resources: ["nodes"], verbs: ["get", "patch"] },
      // A drain looks up the volumes of the pods that stay, so that it does not wait for those to be unmounted.
      { apiGroups: [""], resources: ["persistentvolumeclaims", "persistentvolumes"], verbs: ["get"] },
      { apiGroups: [""], resources: ["pods/eviction"], verbs: ["create"] },
    ],
  },
  {
    feature: {
      name: "logs",
      description: "the controller's right to read logs, which it needs to keep output in records",
    },
    rules: [{ apiGroups: [""], resources: ["pods/log"], verbs: ["get"] }],
  },
];

export function controllerRoles(controller: Required<ObjectRef>): (Extra<ClusterRole> | Extra<ClusterRoleBinding>)[] {
  const subjects = [{ kind: ServiceAccount.kind, ...controller }];
  return ROLES.flatMap(({ feature, rules }): [Extra<ClusterRole>, Extra<ClusterRoleBinding>] => {
    const name = `clusterjob-${feature.name}`;
    const roleRef = { apiGroup: ClusterRole.group, kind: ClusterRole.kind, name };
    return [
      { kind: ClusterRole, name, feature, body: { rules } },
      { kind: ClusterRoleBinding, name, feature, body: { roleRef, subjects } },
    ];
  });
}
