import { isDeepStrictEqual } from "node:util";
import {
  CustomResourceDefinition,
  Deployment,
  Namespace,
  PodDisruptionBudget,
  Service,
  ServiceAccount,
} from "../core/builtins.js";
import { UserError } from "../core/errors.js";
import { asJson } from "../core/json.js";
import { apiVersionOf, type Kind, type KubeObject, keyOf, type ObjectRef } from "../core/kind.js";
import { parseConfig, type Setting, settingsOf } from "../runtime/definitions/config.js";
import type { Extra, Feature, Operator } from "../runtime/definitions/operator.js";
import { crdNameOf, crdWithVersions } from "../schema/crd.js";
import { controllerRoles, type Placed, userRoles } from "./roles.js";
import { webhookObjects, withConversion, withWebhookServer } from "./webhooks.js";
import {
  argsFor,
  CONTAINER_NAME,
  type ControllerFlags,
  containerOf,
  deploymentSpec,
  disruptionBudgetSpec,
  metricsServiceSpec,
  NAME_LABEL,
  namespaceOf,
  type Toleration,
} from "./workload.js";

// Deleting a CRD deletes every object of its kind, so tell Flux and Argo CD never to prune it.
const NEVER_PRUNE = {
  "kustomize.toolkit.fluxcd.io/prune": "disabled",
  "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
};

/** Marks the operator's own namespace if it is watched. It then holds the user's objects, and `uninstall` leaves it. */
export const WATCHED_ANNOTATION = "kit.cluster-batch.beer1.com/watched";

export interface InstallOptions extends ControllerFlags {
  /** Default: `<name>:<version>`. */
  image?: string;
  /** For the controller's pods. */
  tolerations?: Toleration[];
  crdsOnly?: boolean;
  /** For a controller that runs outside the cluster under the operator's service account. */
  withoutDeployment?: boolean;
  /** The names of features to leave out. */
  without?: string[];
}

export interface InstallObject extends Pick<Extra, "feature" | "isInForce"> {
  kind: Kind;
  object: KubeObject & { metadata: ObjectRef };
  /** If someone else has made an object of this name, it is neither changed nor deleted. */
  yieldsToExisting?: boolean;
}

export function serviceAccountOf(operator: Operator): Required<ObjectRef> {
  return { name: operator.name, namespace: namespaceOf(operator) };
}

export function defaultImageOf({ name, version }: Operator): string {
  return `${name}:${version}`;
}

export function labelsOf({ name }: Operator): Record<string, string> {
  return { [NAME_LABEL]: name };
}

export function featuresOf(operator: Operator): Feature[] {
  const features = (operator.extras?.(operator) ?? []).flatMap(({ feature }) => feature ?? []);
  return [...new Map(features.map((feature) => [feature.name, feature])).values()];
}

/** The objects that install an operator, in the order in which they must be applied. */
export function installObjects(operator: Operator, options: InstallOptions = {}): InstallObject[] {
  const { name, namespace } = serviceAccountOf(operator);
  const labels = labelsOf(operator);
  const watchNamespaces = options.watchNamespaces?.length ? options.watchNamespaces : undefined;

  function entry<T extends KubeObject>(
    kind: Kind<T>,
    objectName: string,
    body: Partial<T> = {},
    where = namespace,
  ): InstallObject {
    const holdsData = [CustomResourceDefinition.kind, Namespace.kind].includes(kind.kind);
    const annotations = holdsData && { annotations: { ...NEVER_PRUNE } };
    const metadata = { name: objectName, ...(kind.namespaced && { namespace: where }), labels, ...annotations };
    return { kind, object: { apiVersion: apiVersionOf(kind), kind: kind.kind, metadata, ...body } };
  }
  const extras = (early: boolean) =>
    [...(operator.extras?.(operator) ?? []), ...webhookObjects(operator, { watchNamespaces })]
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
  const fromExtra = ({ kind, name, namespace, body }: Placed) => entry(kind, name, body, namespace);
  const workload = () => [
    entry(Service, `${name}-metrics`, { spec: metricsServiceSpec(labels) }),
    entry(PodDisruptionBudget, name, { spec: disruptionBudgetSpec(labels) }),
    withHook(operator, entry(Deployment, name, { spec: controllerSpec(operator, options) })),
  ];
  const home = entry(Namespace, namespace);
  if (watchNamespaces?.includes(namespace)) {
    home.object.metadata.annotations = { ...NEVER_PRUNE, [WATCHED_ANNOTATION]: "true" };
  }
  return [
    home,
    ...api,
    entry(ServiceAccount, name),
    ...controllerRoles(operator, { name, namespace }, watchNamespaces).map(fromExtra),
    ...userRoles(operator).map((role) => ({ ...fromExtra(role), yieldsToExisting: true })),
    ...extras(false),
    ...(options.withoutDeployment ? [] : workload()),
  ];
}

function controllerSpec(operator: Operator, options: InstallOptions): Deployment["spec"] {
  const spec = deploymentSpec(operator.name, labelsOf(operator), options.image ?? defaultImageOf(operator), {
    runAsImageUser: operator.runAsImageUser,
    tolerations: options.tolerations,
    args: argsFor(operator, options),
    hasSettings: settingsOf(operator).length > 0,
  });
  return withWebhookServer(operator, spec);
}

function withHook(operator: Operator, entry: InstallObject): InstallObject {
  if (!operator.deployment) return entry;
  // Not structuredClone, which would leave the selector and the labels as one object.
  const object = asJson(entry.object);
  operator.deployment(object);
  const [pod, container] = [(object as Deployment).spec?.template.spec, containerOf(object)];
  if (keyOf(object.metadata) !== keyOf(entry.object.metadata) || !pod || !container) {
    throw new UserError(
      `The operator's deployment hook must keep the name, the namespace and the container "${CONTAINER_NAME}".`,
    );
  }
  // `install` keeps tolerations and settings, so it would add again each time what the hook has added.
  pod.tolerations &&= pod.tolerations.filter(
    (each, index, all) => all.findIndex((other) => isDeepStrictEqual(each, other)) === index,
  );
  container.args &&= container.args.filter((arg, index, all) => !/^--.*=/.test(arg) || all.lastIndexOf(arg) === index);
  return { ...entry, object };
}

/** The required settings that the Deployment gives neither as a flag nor as a variable. Throws if one is invalid. */
export function missingSettings(operator: Operator, { config = {} }: InstallOptions, pods: (Deployment | undefined)[]) {
  const containers = pods.flatMap((deployment) => containerOf(deployment) ?? []);
  const isGiven = ({ field, flag, variable }: Setting) =>
    config[field] !== undefined ||
    containers.some(({ env, envFrom }) => envFrom?.length || env?.some(({ name }) => name === variable)) ||
    containers[0]?.args?.some((arg) => arg.split("=")[0] === flag);
  parseConfig(operator, config, { allowMissing: true });
  return settingsOf(operator).filter((setting) => setting.isRequired && !isGiven(setting));
}
