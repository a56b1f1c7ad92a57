import type { V1PolicyRule } from "@kubernetes/client-node";
import { Event } from "../core/builtins.js";
import type { Controller, Permission } from "../runtime/definitions/controller.js";

const WATCH = ["list", "watch"];

/** The rights that the controllers need and no others: one rule per resource, in a stable order. */
export function rulesFor(controllers: Controller[]): V1PolicyRule[] {
  const rules = new Map<string, V1PolicyRule>();
  for (const rule of controllers.flatMap(permissionsOf).map(ruleFor)) {
    const key = `${rule.apiGroups} ${rule.resources}`;
    const verbs = new Set([...(rules.get(key)?.verbs ?? []), ...rule.verbs]);
    rules.set(key, { ...rule, verbs: [...verbs].sort() });
  }
  return [...rules].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, rule]) => rule);
}

export function ruleFor({ kind, subresource, verbs }: Permission): V1PolicyRule {
  const resource = subresource ? `${kind.plural}/${subresource}` : kind.plural;
  return { apiGroups: [kind.group], resources: [resource], verbs: [...verbs] };
}

export function permissionsOf(controller: Controller): Permission[] {
  const { for: primary, owns = [], watches = [], references = [], permissions = [] } = controller;
  return [
    // Finalizers are set with a patch.
    { kind: primary, verbs: ["get", ...WATCH, "patch"] },
    { kind: primary, subresource: "status", verbs: ["update"] },
    // An owner reference with blockOwnerDeletion needs this where OwnerReferencesPermissionEnforcement is on.
    { kind: primary, subresource: "finalizers", verbs: ["update"] },
    { kind: Event, verbs: ["create", "patch"] },
    // With that admission plugin, restoring a child's owner reference also needs delete.
    ...owns.map((kind) => ({ kind, verbs: ["get", ...WATCH, "create", "patch", "delete"] })),
    ...watches.map(({ source }) => ({ kind: source.kind, verbs: WATCH })),
    ...references.map(({ source }) => ({ kind: source.kind, verbs: ["get"] })),
    ...permissions,
  ];
}
