// The public API of clusterjob/kit. Other people's operators depend on these names, so index.test.ts pins the list.
export { Counter, Gauge, Histogram } from "prom-client";
export { z } from "zod";
export { isOvertaken, OwnWrites } from "./cache/own-writes.js";
export type { ReadOnly } from "./cache/read-only.js";
export { defineSource } from "./cache/source.js";
export type { Store } from "./cache/store.js";
export type { Client } from "./client/client.js";
export { runCommandLine } from "./commands/command-line.js";
export { delayAfter } from "./core/backoff.js";
export {
  ConfigMap,
  DaemonSet,
  Deployment,
  Event,
  Job,
  Namespace,
  Node,
  PersistentVolume,
  PersistentVolumeClaim,
  Pod,
  Secret,
  Service,
  ServiceAccount,
  StatefulSet,
} from "./core/builtins.js";
export {
  ApiError,
  hasCode,
  isAlreadyExists,
  isForbidden,
  isNotFound,
  isOutcomeUnknown,
  messageOf,
  TerminalError,
  UserError,
} from "./core/errors.js";
export {
  apiVersionOf,
  type InputOf,
  type Kind,
  type KubeObject,
  keyOf,
  type ObjectMeta,
  type ObjectOf,
  type ObjectRef,
  type Stored,
  type Wire,
} from "./core/kind.js";
export { controllerOf, ownerReferenceTo } from "./core/owner.js";
export {
  type Caches,
  type Context,
  type Controller,
  defineController,
  type EventReport,
  generationChanged,
  type MetricsContext,
  type ReconcileContext,
  watch,
} from "./runtime/controller.js";
export { defineOperator, type Operator } from "./runtime/operator.js";
export { type Reference, references } from "./runtime/references.js";
export { type AdmissionContext, defineWebhook, type Webhook } from "./runtime/webhook.js";
export { conditionFor } from "./schema/conditions.js";
export { condition, deploymentStatus, envVar, jobTemplateSpec, quantity, servicePort } from "./schema/embedded.js";
export { intOrString, type Rule, withRules } from "./schema/extensions.js";
export { defineKind, defineResource, type Resource } from "./schema/resource.js";
export { defineVersion, type Version } from "./schema/version.js";
