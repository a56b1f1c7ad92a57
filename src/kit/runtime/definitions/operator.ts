import type { Client } from "../../client/client.js";
import type { Deployment } from "../../core/builtins.js";
import { UserError } from "../../core/errors.js";
import type { Kind, KubeObject } from "../../core/kind.js";
import { isResource, type Resource } from "../../schema/resource.js";
import { checkKinds, storedKindOf, type Version } from "../../schema/version.js";
import { configSchemaOf } from "./config.js";
import type { Controller } from "./controller.js";
import type { Webhook } from "./webhook.js";

/** An optional part. It is installed unless `--no-<name>` or the chart's `<name>.enabled` turns it off. */
export interface Feature {
  /** One lower-case word. */
  name: string;
  description: string;
}

/**
 * An extra object to install. The kit fills in its apiVersion, kind, labels and, if it is namespaced, its namespace.
 */
export interface Extra<T extends KubeObject = KubeObject> {
  kind: Kind<T>;
  name: string;
  body: Omit<T, keyof KubeObject>;
  /**
   * Set this for a cluster-scoped object that protects the operator's kinds, such as an admission policy. It is applied
   * before the CRDs, even with --crds-only, and removed after them. Like them, it survives `helm uninstall`.
   */
  beforeCrds?: boolean;
  /** The object is installed only if this feature is on. Do not combine it with `beforeCrds`. */
  feature?: Feature;
  /** For an object that takes effect some time after it is created. `install` waits until this returns true. */
  isInForce?(client: Client): Promise<boolean>;
}

/** All that the kit's commands need to install, run and remove an operator. */
export interface Operator {
  /** Names the service account, role and Deployment, and their namespace `<name>-system`. */
  name: string;
  version: string;
  resources: Resource[];
  controllers: Controller[];
  webhooks?: Webhook[];
  /** Further versions of the resources. */
  versions?: Version[];
  /**
   * Changes the controller's Deployment, which is a copy, before it is installed or printed. The kit's container is the
   * one named "controller".
   */
  deployment?(deployment: Deployment): void;
  /** Set this if the operator cannot work in some namespaces only. `--watch-namespace` is then refused. */
  needsAllNamespaces?: boolean;
  /** Set this if you never remove a field. `install` then refuses to drop one from a CRD, where it would only warn. */
  refuseDowngrades?: boolean;
  /** The pods run as the image's numeric USER instead of 65532. OpenShift needs this, since it refuses fixed IDs. */
  runAsImageUser?: boolean;
  /**
   * Extra objects to install. `install`, `manifests` and the Helm chart all include them. With a ClusterRole named
   * `<name>-admin`, `<name>-editor` or `<name>-viewer` among them, the kit adds none of those three.
   */
  extras?(operator: Operator): Extra[];
  /** Runs first, while the CRDs exist and the controller may still run. Throwing stops the uninstall. */
  beforeUninstall?(client: Client, options: { force: boolean }): Promise<void>;
  /**
   * Runs once the controller is gone and before the CRDs are deleted: the place to strip finalizers. Without it,
   * `uninstall` refuses to start while an object has one.
   */
  afterUninstall?(client: Client): Promise<void>;
}

// A Service's name may have 63 characters, and ours is the operator's name plus "-metrics".
export const LONGEST_OPERATOR_NAME = 55;

export function servesWebhooks({ webhooks = [], versions = [] }: Operator): boolean {
  return webhooks.length + versions.length > 0;
}

export function isOperatorName(name: string): boolean {
  return name.length <= LONGEST_OPERATOR_NAME && /^[a-z]([a-z\d-]*[a-z\d])?$/.test(name);
}

/**
 * Puts controllers, webhooks and versions together as one operator. Nothing runs until `runCommandLine` or
 * `startTestCluster` is given it.
 *
 * By default the version is 0.1.0, and the resources are the stored versions of the custom kinds that the
 * controllers are `for`, and of the `versions`. Throws if the name cannot name Kubernetes objects, if a kind is defined
 * twice, if a version is used but is not in `versions`, or if two config schemas clash.
 *
 * @example
 * const controller = defineController({ for: ConfigMap, async reconcile() {} });
 * const operator = defineOperator({
 *   name: "greetings",
 *   controllers: [controller],
 *   deployment({ spec }) {
 *     if (spec) spec.replicas = 1;
 *   },
 * });
 */
export function defineOperator(definition: Pick<Operator, "name" | "controllers"> & Partial<Operator>): Operator {
  const { name, controllers, version = "0.1.0" } = definition;
  if (!isOperatorName(name)) {
    throw new UserError(
      `"${name}" cannot name an operator. Use up to ${LONGEST_OPERATOR_NAME} lower-case letters, digits and dashes, from a letter on.`,
    );
  }
  configSchemaOf(definition);
  const { versions = [], webhooks = [] } = definition;
  const used = controllers.map((controller) => controller.for);
  const { resources = [...new Set([...used, ...versions].map(storedKindOf).filter(isResource))] } = definition;
  checkKinds(resources, versions, [...used, ...webhooks.map((webhook) => webhook.for)]);
  return { ...definition, version, resources };
}
