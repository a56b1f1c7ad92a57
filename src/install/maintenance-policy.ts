import { ClusterCronJob } from "../api/cluster-cron-job.js";
import { ClusterJob } from "../api/cluster-job.js";
import { isSet } from "../api/fields/cel.js";
import {
  GROUP,
  RETRY_ANNOTATION,
  SCHEDULED_AT_ANNOTATION,
  SETUP_FINALIZER,
  SETUP_LABEL,
  STARTED_ANNOTATION,
  TRIGGER_ANNOTATION,
  TRIGGER_NUMBER_ANNOTATION,
} from "../api/names.js";
import { NodeSetup } from "../api/node-setup.js";
import {
  ValidatingAdmissionPolicyBinding as Binding,
  ClusterRole,
  ValidatingAdmissionPolicy as Policy,
} from "../kit/core/builtins.js";
import { type Client, isForbidden, type Kind, messageOf } from "../kit/index.js";
import type { Extra } from "../kit/runtime/operator.js";

const name = "clusterjob-maintenance";

// The policy refuses this ClusterRole to everyone, so that a dry run shows it is in force before any CRD exists.
const PROBE = "clusterjob-policy-probe";
const PROBE_ANSWER = "this name is reserved for testing that the policy is in force";

const isOfKind = ({ kind }: Kind) => `request.kind.kind == '${kind}'`;

function hadOrHas(field: string): string {
  const paths = [`spec.${field}`, `spec.clusterJobTemplate.spec.${field}`];
  return `variables.versions.exists(v, ${paths.map((path) => `(${isSet(path, "v")})`).join(" || ")})`;
}

function annotationChanges(key: string): string {
  const valueIn = (object: string) => `${object}.metadata.?annotations[?'${key}'].orValue('')`;
  return `${valueIn("object")} != ${valueIn("oldObject")}`;
}

/** In all namespaces. One expression can afford two of these. */
function may(verb: string, group: string, resource: string, subresource = ""): string {
  return `authorizer.group('${group}').resource('${resource}').subresource('${subresource}').check('${verb}').allowed()`;
}

const cronOwnersOf = (object: string) =>
  `${object}.metadata.?ownerReferences.orValue([]).filter(r, r.kind == '${ClusterCronJob.kind}' && r.?controller.orValue(false)).map(r, r.uid)`;

const SETUP_MARKS = [
  `v.metadata.?ownerReferences.orValue([]).exists(r, r.kind == '${NodeSetup.kind}')`,
  `'${SETUP_FINALIZER}' in v.metadata.?finalizers.orValue([])`,
  `'${SETUP_LABEL}' in v.metadata.?labels.orValue({})`,
];

const occasionChanges = [TRIGGER_ANNOTATION, TRIGGER_NUMBER_ANNOTATION, SCHEDULED_AT_ANNOTATION]
  .map(annotationChanges)
  .join(" || ");

// Known by its rights, since its namespace varies and anyone can name a service account. Whoever may create pods
// everywhere could run one under the controller's account, so this admits nobody new.
const isController = `${may("update", GROUP, ClusterJob.plural, "finalizers")} && ${may("create", "", "pods")}`;

// Variables are evaluated only when used, so a plain run costs no authorization check.
// Keep their order. Server-side apply merges the lists of two versions by name, and each may use only those above it.
const variables = {
  isCreation: "request.operation == 'CREATE'",
  isStatus: "has(request.subResource) && request.subResource == 'status'",
  versions: "variables.isCreation ? [object] : [object, oldObject]",
  maintains: hadOrHas("maintenance"),
  drains: hadOrHas("maintenance.drain"),
  // Without its mark, a restored run would take every node through maintenance again.
  liftsMark: `!variables.isCreation && ${annotationChanges(STARTED_ANNOTATION)} && !(${isController})`,
  steers: `variables.isCreation || variables.isStatus || object.spec != oldObject.spec || ${annotationChanges(TRIGGER_ANNOTATION)} || ${annotationChanges(RETRY_ANNOTATION)} || variables.liftsMark`,
  // A NodeSetup labels nodes and lifts their taints on the word of its runs, so every write to either is reserved.
  isOfSetup: `${isOfKind(NodeSetup)} || (${isOfKind(ClusterJob)} && variables.versions.exists(v, ${SETUP_MARKS.join(" || ")}))`,
  cronOwners: cronOwnersOf("object"),
  // A ClusterCronJob learns from its runs which trigger it served last, so a forged run would make it serve one again.
  // The owner's spec is out of sight here, which is why this holds for the runs of any ClusterCronJob.
  speaksForCronJob: `${isOfKind(ClusterJob)} && size(variables.cronOwners) > 0 && (variables.isCreation || variables.cronOwners != ${cronOwnersOf("oldObject")} || ${occasionChanges})`,
  isController,
  isControllersWork: `(variables.isStatus || (variables.isCreation && ${isOfKind(ClusterJob)})) && variables.isController`,
  mayPatchNodes: may("patch", "", "nodes"),
  mayEvict: may("create", "", "pods", "eviction"),
};

const reserve = (when: string, right: string, message: string) => ({
  expression: `${isOfKind(ClusterRole)} || !(${when}) || variables.${right} || variables.isControllersWork`,
  message,
});

const validations = [
  { expression: `!(${isOfKind(ClusterRole)})`, message: PROBE_ANSWER },
  reserve(
    "variables.maintains && variables.steers",
    "mayPatchNodes",
    "maintenance needs the right to patch nodes: ask a node administrator to make this change",
  ),
  reserve(
    "variables.drains && variables.steers",
    "mayEvict",
    "maintenance.drain needs the right to create pods/eviction in all namespaces: ask a node administrator to make this change",
  ),
  {
    expression: "!variables.isOfSetup || variables.mayPatchNodes || variables.isController",
    message:
      "a NodeSetup and its runs need the right to patch nodes, since it labels nodes and lifts their taints: ask a node administrator to make this change",
  },
  // Its status holds the template that new nodes run, and that may ask for a drain.
  reserve(
    `${isOfKind(NodeSetup)} && variables.isStatus`,
    "mayEvict",
    "a NodeSetup's status needs the right to create pods/eviction in all namespaces: leave it to the controller",
  ),
  ...["mayPatchNodes", "mayEvict"].map((right) =>
    reserve(
      "variables.speaksForCronJob",
      right,
      "making a run count as a ClusterCronJob's, or changing its tick or trigger, needs the rights to patch nodes and to create pods/eviction in all namespaces: leave out ownerReferences, or trigger the ClusterCronJob",
    ),
  ),
];

const resourceRules = [
  {
    apiGroups: [GROUP],
    apiVersions: ["*"],
    resources: [ClusterJob, ClusterCronJob, NodeSetup].flatMap(({ plural }) => [plural, `${plural}/status`]),
    operations: ["CREATE", "UPDATE"],
  },
  {
    apiGroups: [ClusterRole.group],
    apiVersions: ["*"],
    resources: [ClusterRole.plural],
    resourceNames: [PROBE],
    operations: ["CREATE"],
  },
];

async function isInForce(client: Client): Promise<boolean> {
  try {
    await client.create(ClusterRole, { metadata: { name: PROBE } }, { dryRun: true });
    return false;
  } catch (error) {
    if (isForbidden(error) && messageOf(error).includes(PROBE_ANSWER)) return true;
    throw error;
  }
}

const spec = {
  failurePolicy: "Fail",
  matchConstraints: { resourceRules },
  variables: Object.entries(variables).map(([name, expression]) => ({ name, expression })),
  validations: validations.map((validation) => ({ ...validation, reason: "Forbidden" })),
};

/** Reserves `maintenance` and NodeSetup, which lend out the controller's rights, for users who have those rights themselves. */
export const maintenancePolicy: [Extra<Policy>, Extra<Binding>] = [
  { kind: Policy, name, beforeCrds: true, body: { spec } },
  {
    kind: Binding,
    name,
    beforeCrds: true,
    body: { spec: { policyName: name, validationActions: ["Deny"] } },
    isInForce,
  },
];
