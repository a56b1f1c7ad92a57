import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import * as testing from "../testing/index.js";
import * as kit from "./index.js";

/** Values and types alike. */
function exportsOf(path) {
  const lists = [...readFileSync(path, "utf8").matchAll(/^export (?:type )?\{([^}]*)\}/gm)];
  return lists.flatMap(([, list]) => list.replaceAll("type ", "").match(/\w+/g)).sort();
}

// Removing a name from these lists breaks other people's operators. A name that is added must be supported from then
// on.
const KIT = `
  ApiError Caches Client ConfigMap Context Controller DaemonSet Deployment Event EventReport InputOf Job Kind KubeObject
  MetricsContext Namespace Node ObjectMeta ObjectOf ObjectRef Operator OwnWrites PersistentVolume PersistentVolumeClaim Pod
  ReconcileContext Resource Rule Secret Service ServiceAccount StatefulSet Store Stored UserError Wire apiVersionOf
  condition conditionFor controllerOf defineController defineOperator defineResource defineSource delayAfter
  deploymentStatus envVar hasCode intOrString isAlreadyExists isForbidden isNotFound isOutcomeUnknown isOvertaken
  jobTemplateSpec keyOf messageOf ownerReferenceTo quantity runCommandLine servicePort watch withListKeys withRules z

  Counter Gauge Histogram ReadOnly Reference TerminalError generationChanged references

  AdmissionContext Webhook defineWebhook

  Version defineKind defineVersion

  ApiRequest Backoff ChangeHandler Column Condition ControllerDefinition Converted CustomObject DeleteOptions
  ExecOptions ExecResult Extra Feature ListOptions Logger OwnerReference Page Patch PatchOptions Permission Problems
  ReconcileResult Referent ResourceDefinition Scale Selection Source StatusDetails StatusOf TransportHooks Verb
  VersionDefinition Wake Watch WebhookDefinition
`;
const TESTING = `
  CrdSource SimulatedNodes TestCluster TestClusterOptions checkRoundTrip startTestCluster CustomResourceDefinition
  Execution LogRequest LogScript NodeOptions Obstacle Outcome StartScript StopScript TaskScript
`;

test.each([
  ["kit", KIT, kit],
  ["testing", TESTING, testing],
])("clusterjob/%s exports these names and no others", (folder, names, loaded) => {
  const pinned = names.match(/\w+/g);
  expect(exportsOf(`src/${folder}/index.ts`)).toEqual(pinned.toSorted());
  expect(pinned).toEqual(expect.arrayContaining(Object.keys(loaded)));
});
