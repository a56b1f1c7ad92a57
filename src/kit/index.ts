// clusterjob/kit. Each export is a promise, and index.test.ts pins the list.
export { z } from "zod";
export { delayAfter } from "./backoff.js";
export {
  ConfigMap,
  Deployment,
  Event,
  Job,
  Namespace,
  Node,
  PersistentVolumeClaim,
  Pod,
  Secret,
  Service,
  ServiceAccount,
  StatefulSet,
} from "./builtins.js";
export type { Client } from "./client.js";
export { runCommandLine } from "./commands/command-line.js";
export { conditionFor } from "./conditions.js";
export {
  type Caches,
  type Context,
  type Controller,
  defineController,
  type EventReport,
  type MetricsContext,
  type ReconcileContext,
  watch,
} from "./controller.js";
export { condition, deploymentStatus, envVar, jobTemplateSpec, quantity, servicePort } from "./embedded.js";
export {
  ApiError,
  hasCode,
  isAlreadyExists,
  isForbidden,
  isNotFound,
  isOutcomeUnknown,
  messageOf,
  UserError,
} from "./errors.js";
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
} from "./kind.js";
export { defineOperator, type Operator } from "./operator.js";
export { isOvertaken, OwnWrites } from "./own-writes.js";
export { controllerOf, ownerReferenceTo } from "./owner.js";
export { defineResource, type Resource } from "./resource.js";
export { intOrString, type Rule, withRules } from "./schema.js";
export { defineSource } from "./source.js";
export type { Store } from "./store.js";
