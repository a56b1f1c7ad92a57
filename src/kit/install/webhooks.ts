import type {
  AdmissionregistrationV1WebhookClientConfig,
  V1MutatingWebhook,
  V1PolicyRule,
} from "@kubernetes/client-node";
import {
  ClusterRole,
  ClusterRoleBinding,
  CustomResourceDefinition,
  type Deployment,
  Role,
  RoleBinding,
  Secret,
  Service,
  ServiceAccount,
} from "../core/builtins.js";
import type { Kind, KubeObject, Wire } from "../core/kind.js";
import { type Extra, type Operator, servesWebhooks } from "../runtime/definitions/operator.js";
import { DEFAULT_TIMEOUT_SECONDS, type Webhook } from "../runtime/definitions/webhook.js";
import { crdNameOf } from "../schema/crd.js";
import { isResource, type Resource } from "../schema/resource.js";
import { CONTAINER_NAME, NAME_LABEL, namespaceOf } from "./workload.js";

export const WEBHOOK_PORT = 9443;
export const CONVERSION_PATH = "/convert";
const NAMESPACE_LABEL = "kubernetes.io/metadata.name";

export type ClientConfig = Wire<AdmissionregistrationV1WebhookClientConfig>;
export type WebhookEntry = Wire<V1MutatingWebhook>;
export type WebhookConfiguration = KubeObject & { webhooks?: WebhookEntry[] };

function configurationKind(kind: string): Kind<WebhookConfiguration> {
  const plural = `${kind.toLowerCase()}s`;
  return { group: "admissionregistration.k8s.io", version: "v1", kind, plural, namespaced: false };
}

export const MutatingWebhookConfiguration = configurationKind("MutatingWebhookConfiguration");
export const ValidatingWebhookConfiguration = configurationKind("ValidatingWebhookConfiguration");

/** One entry of a webhook configuration, and the path at which it is served. */
export interface AdmissionRoute {
  action: "default" | "validate" | "validate-scale";
  name: string;
  path: string;
  webhook: Webhook;
}

/** The name of the Service, of the certificate's Secret, and of the roles that are needed to keep it. */
export function webhookNameOf({ name }: Operator): string {
  return `${name}-webhook`;
}

/** Both are named after the operator. One may be empty: that is how an upgrade drops its last entry. */
export function configurationKindsOf({ webhooks = [] }: Operator): Kind<WebhookConfiguration>[] {
  return webhooks.length > 0 ? [MutatingWebhookConfiguration, ValidatingWebhookConfiguration] : [];
}

/** The resources that have several versions. */
export function convertedResourcesOf({ resources, versions = [] }: Operator): Resource[] {
  return resources.filter((resource) => versions.some(({ stored }) => crdNameOf(stored) === crdNameOf(resource)));
}

/** Paths depend on the kind, not on the place in the list, so that old and new pods agree during an upgrade. */
export function admissionRoutesOf({ name: operatorName, webhooks = [] }: Operator): AdmissionRoute[] {
  const counts = new Map<string, number>();
  return webhooks.flatMap((webhook) => {
    const { plural, version, group } = webhook.for;
    const base = [plural, version, group, operatorName].filter(Boolean).join(".");
    const count = (counts.get(base) ?? 0) + 1;
    counts.set(base, count);
    const name = count > 1 ? `${count}.${base}` : base;
    const route = (action: AdmissionRoute["action"], prefix = ""): AdmissionRoute[] => [
      { action, name: prefix + name, path: `/${action}/${name}`, webhook },
    ];
    return [
      ...(webhook.default ? route("default") : []),
      ...(webhook.validate || webhook.validateDelete ? route("validate") : []),
      ...(webhook.validate && isResource(webhook.for) && webhook.for.definition.scale
        ? route("validate-scale", "scale.")
        : []),
    ];
  });
}

interface EntryOptions {
  watchNamespaces?: string[];
  /** Default: through the Service. */
  clientConfigFor?(path: string): ClientConfig;
}

/** The `webhooks` of one of the two configurations. */
export function webhookEntries(operator: Operator, kind: Kind, options: EntryOptions): WebhookEntry[] {
  const { watchNamespaces = [], clientConfigFor = (path) => throughService(operator, path) } = options;
  const mutating = kind === MutatingWebhookConfiguration;
  const routes = admissionRoutesOf(operator).filter(({ action }) => (action === "default") === mutating);
  return routes.map(({ action, name, path, webhook }) => {
    const { for: target, matchLabels, failurePolicy = "Fail", timeoutSeconds = DEFAULT_TIMEOUT_SECONDS } = webhook;
    const isScale = action === "validate-scale";
    const writes = mutating || webhook.validate ? ["CREATE", "UPDATE"] : [];
    const operations = isScale ? ["UPDATE"] : [...writes, ...(!mutating && webhook.validateDelete ? ["DELETE"] : [])];
    const resource = isScale ? `${target.plural}/scale` : target.plural;

    // The operator answers only once its pods run. So whatever they or the cluster need to start is exempt.
    const isOwnKind = operator.resources.some((own) => crdNameOf(own) === crdNameOf(target));
    const exempt = [namespaceOf(operator), "kube-system", "kube-node-lease"];
    const namespaces = [
      ...(isOwnKind ? [] : [{ key: NAMESPACE_LABEL, operator: "NotIn", values: exempt }]),
      ...(watchNamespaces.length > 0 ? [{ key: NAMESPACE_LABEL, operator: "In", values: watchNamespaces }] : []),
    ];
    // No namespace covers the operator's own CRDs and cluster roles, so they are exempt by their label.
    const isInstalledKind = [CustomResourceDefinition, ClusterRole, ClusterRoleBinding].some(
      (installed) => crdNameOf(installed) === crdNameOf(target),
    );
    return {
      name,
      clientConfig: clientConfigFor(path),
      rules: [{ apiGroups: [target.group], apiVersions: [target.version], resources: [resource], operations }],
      matchPolicy: "Equivalent",
      namespaceSelector: namespaces.length > 0 ? { matchExpressions: namespaces } : {},
      objectSelector: {
        // A Scale has no labels, so the server compares those of the scaled object.
        ...(matchLabels && !isScale && { matchLabels }),
        ...(isInstalledKind && { matchExpressions: [{ key: NAME_LABEL, operator: "NotIn", values: [operator.name] }] }),
      },
      admissionReviewVersions: ["v1"],
      sideEffects: "NoneOnDryRun",
      failurePolicy,
      timeoutSeconds,
      ...(mutating && { reinvocationPolicy: "IfNeeded" }),
    };
  });
}

/**
 * The Service, the rights for the certificate, and the webhook configurations. None if the operator serves neither
 * webhooks nor versions. They have no `caBundle`: the pods fill it in, and applying them again leaves it alone.
 */
export function webhookObjects(operator: Operator, { watchNamespaces }: { watchNamespaces?: string[] }): Extra[] {
  if (!servesWebhooks(operator)) return [];
  const name = webhookNameOf(operator);
  const extra = <T extends KubeObject>(kind: Kind<T>, body: Extra<T>["body"], objectName = name): Extra => ({
    kind,
    name: objectName,
    body,
  });
  const bindingTo = ({ group, kind }: Kind) => ({
    roleRef: { apiGroup: group, kind, name },
    subjects: [{ kind: ServiceAccount.kind, name: operator.name, namespace: namespaceOf(operator) }],
  });
  const crdNames = convertedResourcesOf(operator).map(crdNameOf);
  return [
    // The Secret is made with an apply. Unlike for a plain create, RBAC then checks the name.
    extra(Role, { rules: [ruleToKeep(Secret, [name], "create")] }),
    extra(RoleBinding, bindingTo(Role)),
    extra(ClusterRole, {
      rules: [
        ...configurationKindsOf(operator).map((kind) => ruleToKeep(kind, [operator.name])),
        ...(crdNames.length > 0 ? [ruleToKeep(CustomResourceDefinition, crdNames)] : []),
      ],
    }),
    extra(ClusterRoleBinding, bindingTo(ClusterRole)),
    extra(Service, {
      spec: { selector: { [NAME_LABEL]: operator.name }, ports: [{ name: "https", port: 443, targetPort: "webhook" }] },
    }),
    ...configurationKindsOf(operator).map((kind) =>
      extra(kind, { webhooks: webhookEntries(operator, kind, { watchNamespaces }) }, operator.name),
    ),
  ];
}

/** Lets the API server convert between the CRD's versions through the operator, if it has several. */
export function withConversion(
  operator: Operator,
  spec: CustomResourceDefinition["spec"],
  clientConfig = throughService(operator, CONVERSION_PATH),
): CustomResourceDefinition["spec"] {
  if (spec.versions.length < 2) return spec;
  return { ...spec, conversion: { strategy: "Webhook", webhook: { conversionReviewVersions: ["v1"], clientConfig } } };
}

/** Adds what the pods need to serve webhooks, if the operator has any. */
export function withWebhookServer(operator: Operator, spec: Deployment["spec"]): Deployment["spec"] {
  if (!servesWebhooks(operator) || !spec?.template.spec) return spec;
  const containers = spec.template.spec.containers.map((container) =>
    container.name === CONTAINER_NAME
      ? { ...container, ports: [...(container.ports ?? []), { name: "webhook", containerPort: WEBHOOK_PORT }] }
      : container,
  );
  return { ...spec, template: { ...spec.template, spec: { ...spec.template.spec, containers } } };
}

function ruleToKeep({ group, plural }: Kind, resourceNames: string[], ...more: string[]): V1PolicyRule {
  return { apiGroups: [group], resources: [plural], resourceNames, verbs: [...more, "get", "list", "patch", "watch"] };
}

function throughService(operator: Operator, path: string): ClientConfig {
  return { service: { name: webhookNameOf(operator), namespace: namespaceOf(operator), path, port: 443 } };
}
