import { ClusterJobRecord } from "../api/cluster-job-record.js";
import { ClusterRole } from "../kit/core/builtins.js";
import type { Kind } from "../kit/index.js";
import type { Extra } from "../kit/runtime/definitions/operator.js";

const READ = ["get", "list", "watch"];

/** Roles to bind for people. Neither writes status, and neither joins a built-in role: access is granted on purpose. */
export function userRoles(kinds: Kind[]): Extra<ClusterRole>[] {
  const onKinds = (verbs: string[]) =>
    kinds
      .filter((kind) => kind !== ClusterJobRecord)
      .map(({ group, plural }) => ({ apiGroups: [group], resources: [plural], verbs }));
  // Output can hold secrets, so only editors read logs and records. Nobody but the controller writes a record.
  const forLogs = [
    { apiGroups: [ClusterJobRecord.group], resources: [ClusterJobRecord.plural], verbs: READ },
    { apiGroups: [""], resources: ["pods"], verbs: READ },
    { apiGroups: [""], resources: ["pods/log"], verbs: ["get"] },
  ];
  const editing = onKinds([...READ, "create", "update", "patch", "delete"]);
  return [
    { kind: ClusterRole, name: "clusterjob-viewer", body: { rules: onKinds(READ) } },
    { kind: ClusterRole, name: "clusterjob-editor", body: { rules: [...editing, ...forLogs] } },
  ];
}
