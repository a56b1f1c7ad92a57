import {
  ClusterRole,
  ClusterRoleBinding,
  CustomResourceDefinition,
  Deployment,
  Lease,
  Namespace,
  PodDisruptionBudget,
  Role,
  RoleBinding,
  Service,
  ServiceAccount,
} from "../core/builtins.js";
import { apiVersionOf, type Kind, type KubeObject, type ObjectRef } from "../core/kind.js";
import type { Extra, Feature, Operator } from "../runtime/operator.js";
import { crdNameOf, crdWithVersions } from "../schema/crd.js";
import { rulesFor } from "./rbac.js";
import { webhookObjects, withConversion, withWebhookServer } from "./webhooks.js";
import { deploymentSpec, disruptionBudgetSpec, metricsServiceSpec, type Toleration } from "./workload.js";

// Deleting a CRD deletes every object of its kind, so tell Flux and Argo CD never to prune it.
const NEVER_PRUNE = {
  "kustomize.toolkit.fluxcd.io/prune": "disabled",
  "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
};

export interface InstallOptions {
  /** Default: `<name>:<version>`. */
  image?: string;
  /** For the controller's pods. */
  tolerations?: Toleration[];
  crdsOnly?: boolean;
  /** The controller works only in these, and gets Roles there. */
  watchNamespaces?: string[];
  /** For a controller that runs outside the cluster under the operator's service account. */
  withoutDeployment?: boolean;
  /** The names of features to leave out. */
  without?: string[];
}

export interface InstallObject extends Pick<Extra, "feature" | "isInForce"> {
  kind: Kind;
  object: KubeObject & { metadata: ObjectRef };
}

export function serviceAccountOf({ name }: Operator): Required<ObjectRef> {
  return { name, namespace: `${name}-system` };
}

export function defaultImageOf({ name, version }: Operator): string {
  return `${name}:${version}`;
}

export function labelsOf({ name }: Operator): Record<string, string> {
  return { "app.kubernetes.io/name": name };
}

export function featuresOf(operator: Operator): Feature[] {
  const features = (operator.extras?.(operator) ?? []).flatMap(({ feature }) => feature ?? []);
  return [...new Map(features.map((feature) => [feature.name, feature])).values()];
}

/** The objects that install an operator, in the order in which they must be applied. */
export function installObjects(operator: Operator, options: InstallOptions = {}): InstallObject[] {
  const { name, namespace } = serviceAccountOf(operator);
  const labels = labelsOf(operator);

  function entry<T extends KubeObject>(kind: Kind<T>, objectName: string, body: Partial<T> = {}): InstallObject {
    const holdsData = [CustomResourceDefinition.kind, Namespace.kind].includes(kind.kind);
    const annotations = holdsData && { annotations: { ...NEVER_PRUNE } };
    const metadata = { name: objectName, ...(kind.namespaced && { namespace }), labels, ...annotations };
    return { kind, object: { apiVersion: apiVersionOf(kind), kind: kind.kind, metadata, ...body } };
  }
  const extras = (early: boolean) =>
    [...(operator.extras?.(operator) ?? []), ...webhookObjects(operator, options)]
      .filter(({ beforeCrds = false }) => beforeCrds === early)
      .filter(({ feature }) => !(feature && options.without?.includes(feature.name)))
      .map(({ kind, name, body, feature, isInForce }) => ({ ...entry(kind, name, body), feature, isInForce }));

  const api = [
    ...extras(true),
    ...operator.resources.map((resource) =>
      entry(CustomResourceDefinition, crdNameOf(resource), {
        spec: withConversion(operator, crdWithVersions(resource, operator.versions).spec),
      }),
    ),
  ];
  if (options.crdsOnly) return api;
  const subjects = [{ kind: ServiceAccount.kind, name, namespace }];
  const workload = [
    entry(Service, `${name}-metrics`, { spec: metricsServiceSpec(labels) }),
    entry(PodDisruptionBudget, name, { spec: disruptionBudgetSpec(labels) }),
    entry(Deployment, name, {
      spec: withWebhookServer(
        operator,
        deploymentSpec(name, labels, options.image ?? defaultImageOf(operator), {
          ...operator,
          tolerations: options.tolerations,
        }),
      ),
    }),
  ];
  return [
    entry(Namespace, namespace),
    ...api,
    entry(ServiceAccount, name),
    entry(ClusterRole, name, { rules: rulesFor(operator.controllers) }),
    entry(ClusterRoleBinding, name, {
      roleRef: { apiGroup: ClusterRole.group, kind: ClusterRole.kind, name },
      subjects,
    }),
    entry(Role, name, { rules: leaseRules(name) }),
    entry(RoleBinding, name, { roleRef: { apiGroup: Role.group, kind: Role.kind, name }, subjects }),
    ...extras(false),
    ...(options.withoutDeployment ? [] : workload),
  ];
}

function leaseRules(name: string): Role["rules"] {
  const leases = { apiGroups: [Lease.group], resources: [Lease.plural] };
  return [
    // RBAC cannot limit a create to one name.
    { ...leases, verbs: ["create"] },
    { ...leases, resourceNames: [name], verbs: ["get", "update", "watch"] },
  ];
}
