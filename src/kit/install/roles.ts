// The roles of the controller, and those that an administrator can give to people.
import { ClusterRole, ClusterRoleBinding, Event, Lease, Role, RoleBinding, ServiceAccount } from "../core/builtins.js";
import type { Kind, ObjectRef } from "../core/kind.js";
import type { Permission } from "../runtime/definitions/controller.js";
import { type Extra, type Operator, servesWebhooks } from "../runtime/definitions/operator.js";
import { permissionsOf, ruleFor, rulesFor } from "./rbac.js";

/** An object that may belong in another namespace than the operator's. */
export type Placed = Extra & { namespace?: string };

type Rules = NonNullable<Role["rules"]>;

const READ = ["get", "list", "watch"];
const EDIT = [...READ, "create", "update", "patch", "delete"];

/** Names the Role and the RoleBinding in each namespace that the controller watches. */
export function watchRoleName({ name }: Operator): string {
  return `${name}-controller`;
}

/** With `watchNamespaces`, a ClusterRole holds only the rights on kinds that have no namespace, if there are any. */
export function controllerRoles(
  operator: Operator,
  account: Required<ObjectRef>,
  watchNamespaces?: string[],
): Placed[] {
  const { name } = operator;
  const subjects = [{ kind: ServiceAccount.kind, ...account }];
  function grant(name: string, rules: Rules, namespace?: string): Placed[] {
    const [role, binding] = namespace ? [Role, RoleBinding] : [ClusterRole, ClusterRoleBinding];
    const roleRef = { apiGroup: role.group, kind: role.kind, name };
    return [
      { kind: role, name, namespace, body: { rules } },
      { kind: binding, name, namespace, body: { roleRef, subjects } },
    ];
  }
  const forLease = grant(name, leaseRules(name), account.namespace);
  if (!watchNamespaces) return [...grant(name, rulesOf(operator)), ...forLease];

  const { namespaced, clusterScoped } = rulesByScope(operator);
  const byNamespace = new Map(watchNamespaces.map((namespace) => [namespace, namespaced]));
  for (const { namespace, ...permission } of needsElsewhere(operator, watchNamespaces)) {
    byNamespace.set(namespace, [...(byNamespace.get(namespace) ?? []), ruleFor(permission)]);
  }
  return [
    ...[...byNamespace].flatMap(([namespace, rules]) => grant(watchRoleName(operator), rules, namespace)),
    ...(clusterScoped.length > 0 ? grant(name, clusterScoped) : []),
    ...forLease,
  ];
}

/** Says which rights reach beyond the watched namespaces, a line for each reason. */
export function clusterRightsNote(operator: Operator, watchNamespaces: string[] = []): string[] {
  if (watchNamespaces.length === 0) return [];
  const resources = rulesByScope(operator).clusterScoped.flatMap(({ resources = [] }) => resources);
  const kinds = [...new Set(resources.map((resource) => resource.split("/")[0]))].join(", ");
  return [
    ...(kinds ? [`note: the controller also gets a ClusterRole, only for ${kinds}, which are in no namespace.`] : []),
    ...(servesWebhooks(operator)
      ? ["note: a ClusterRole lets the controller keep the caBundle of its own webhooks."]
      : []),
    ...needsElsewhere(operator, watchNamespaces).map(
      ({ namespace, kind }) => `note: the controller also gets a Role in ${namespace}, only for ${kind.plural}.`,
    ),
  ];
}

function webhookPermissions({ webhooks = [] }: Operator): Permission[] {
  return webhooks.flatMap(({ permissions = [] }) => permissions);
}

function rulesOf(operator: Operator): Rules {
  return [...rulesFor(operator.controllers), ...webhookPermissions(operator).map(ruleFor)];
}

function rulesByScope(operator: Operator): { namespaced: Rules; clusterScoped: Rules } {
  const permissions = [...operator.controllers.flatMap(permissionsOf), ...webhookPermissions(operator)];
  const kinds = permissions.flatMap(({ kind }) => (kind.namespaced ? [] : kind));
  const isClusterScoped = ({ apiGroups, resources }: Rules[number]) =>
    kinds.some(({ group, plural }) => group === apiGroups?.[0] && plural === resources?.[0]?.split("/")[0]);
  const rules = rulesOf(operator);
  return { namespaced: rules.filter((rule) => !isClusterScoped(rule)), clusterScoped: rules.filter(isClusterScoped) };
}

/** A source may name a namespace of its own, and the Events of objects that have no namespace go to `default`. */
function needsElsewhere({ controllers }: Operator, watched: string[]): (Permission & { namespace: string })[] {
  const needs = controllers
    .flatMap(({ watches }) => watches)
    .flatMap(({ source: { kind, namespace } }): (Permission & { namespace: string })[] =>
      kind.namespaced && namespace ? [{ namespace, kind, verbs: ["list", "watch"] }] : [],
    );
  if (controllers.some((controller) => !controller.for.namespaced)) {
    needs.push({ namespace: "default", kind: Event, verbs: ["create", "patch"] });
  }
  return needs.filter(({ namespace }) => !watched.includes(namespace));
}

function leaseRules(name: string): Rules {
  const leases = { apiGroups: [Lease.group], resources: [Lease.plural] };
  return [
    // RBAC cannot limit a create to one name.
    { ...leases, verbs: ["create"] },
    { ...leases, resourceNames: [name], verbs: ["get", "update", "watch"] },
  ];
}

/** Roles to bind for people. They join no built-in role, so they grant nothing until someone binds them. */
export function userRoles(operator: Operator): Extra<ClusterRole>[] {
  const { name, resources, versions = [] } = operator;
  const scalable = resources.filter(
    (resource) =>
      resource.definition.scale || versions.some(({ stored, definition }) => stored === resource && definition.scale),
  );
  const on = (kinds: Kind[], suffix: string, verbs: string[]) =>
    kinds.map(({ group, plural }) => ({ apiGroups: [group], resources: [plural + suffix], verbs }));
  const change = ["get", "update", "patch"];
  const rulesWith = (object: string[], status: string[], scale: string[]) => [
    ...on(resources, "", object),
    ...on(resources, "/status", status),
    ...on(scalable, "/scale", scale),
  ];
  const roles = Object.entries({
    admin: rulesWith([...EDIT, "deletecollection"], change, change),
    editor: rulesWith(EDIT, ["get"], change),
    viewer: rulesWith(READ, ["get"], ["get"]),
  }).map(([role, rules]) => ({ kind: ClusterRole, name: `${name}-${role}`, body: { rules } }));
  const hasOwn = operator
    .extras?.(operator)
    .some((extra) => extra.kind.kind === ClusterRole.kind && roles.some((role) => role.name === extra.name));
  if (hasOwn || resources.length === 0) return [];
  // An operator named "cluster" must not replace Kubernetes' own role.
  return roles.filter((role) => role.name !== "cluster-admin");
}
