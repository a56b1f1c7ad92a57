// The public API of clusterjob/kit. Other people's operators depend on these names, so index.test.ts pins the list.
export { Counter, Gauge, Histogram } from "prom-client";
export { z } from "zod";
export type { ChangeHandler } from "./cache/informer.js";
export { isOvertaken, OwnWrites } from "./cache/own-writes.js";
export type { ReadOnly } from "./cache/read-only.js";
export { defineSource, type Source } from "./cache/source.js";
export type { Store } from "./cache/store.js";
export type { Client, DeleteOptions, ListOptions, Page, PatchOptions, Selection } from "./client/client.js";
export type { Patch } from "./client/patch.js";
export type { ExecOptions, ExecResult } from "./client/pod-exec.js";
export type { ApiRequest, TransportHooks } from "./client/transport.js";
export { runCommandLine } from "./commands/command-line.js";
export { type Backoff, delayAfter } from "./core/backoff.js";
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
  type StatusDetails,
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
export type { Logger } from "./core/log.js";
export { controllerOf, type OwnerReference, ownerReferenceTo } from "./core/owner.js";
export type { Verb } from "./core/verb.js";
export {
  type Caches,
  type Context,
  type Controller,
  type ControllerDefinition,
  defineController,
  type EventReport,
  generationChanged,
  type MetricsContext,
  type Permission,
  type ReconcileContext,
  type ReconcileResult,
  type StatusOf,
  type Wake,
  type Watch,
  watch,
} from "./runtime/definitions/controller.js";
export { defineOperator, type Extra, type Feature, type Operator } from "./runtime/definitions/operator.js";
export { type Reference, type Referent, references } from "./runtime/definitions/references.js";
export {
  type AdmissionContext,
  defineWebhook,
  type Problems,
  type Webhook,
  type WebhookDefinition,
} from "./runtime/definitions/webhook.js";
export { conditionFor } from "./schema/conditions.js";
export {
  type Condition,
  condition,
  deploymentStatus,
  envVar,
  jobTemplateSpec,
  quantity,
  servicePort,
} from "./schema/embedded.js";
export { intOrString, type Rule, withListKeys, withRules } from "./schema/extensions.js";
export {
  type Column,
  type CustomObject,
  defineKind,
  defineResource,
  type Resource,
  type ResourceDefinition,
  type Scale,
} from "./schema/resource.js";
export { type Converted, defineVersion, type Version, type VersionDefinition } from "./schema/version.js";
