import { ClusterCronJob } from "../api/cluster-cron-job.js";
import { ClusterJob } from "../api/cluster-job.js";
import { isSet } from "../api/fields/basics/cel.js";
import {
  SCHEDULED_AT_ANNOTATION,
  STARTED_ANNOTATION,
  TRIGGER_ANNOTATION,
  TRIGGER_NUMBER_ANNOTATION,
} from "../api/names.js";
import {
  annotationChanges,
  anyVersion,
  isController,
  isOfKind,
  mayEvict,
  mayPatchNodes,
  REQUEST_VARIABLES,
  type RightsPolicy,
} from "./rights-policy.js";

function hadOrHas(field: string): string {
  const paths = [`spec.${field}`, `spec.clusterJobTemplate.spec.${field}`];
  return anyVersion(paths.map((path) => isSet(path, "v")));
}

const cronOwnersOf = (object: string) =>
  `${object}.metadata.?ownerReferences.orValue([]).filter(r, r.kind == '${ClusterCronJob.kind}' && r.?controller.orValue(false)).map(r, r.uid)`;

const occasionChanges = [TRIGGER_ANNOTATION, TRIGGER_NUMBER_ANNOTATION, SCHEDULED_AT_ANNOTATION]
  .map(annotationChanges)
  .join(" || ");

const variables = {
  ...REQUEST_VARIABLES,
  maintains: hadOrHas("maintenance"),
  drains: hadOrHas("maintenance.drain"),
  // Without its mark, a restored run would take every node through maintenance again.
  liftsMark: `!variables.isCreation && ${annotationChanges(STARTED_ANNOTATION)} && !(${isController})`,
  steers: `variables.isCreation || variables.isStatus || object.spec != oldObject.spec || ${annotationChanges(TRIGGER_ANNOTATION)} || variables.liftsMark`,
  cronOwners: cronOwnersOf("object"),
  // A ClusterCronJob learns from its runs which trigger it served last, so a forged run would make it serve one again.
  // The owner's spec is out of sight here, which is why this holds for the runs of any ClusterCronJob.
  speaksForCronJob: `${isOfKind(ClusterJob)} && size(variables.cronOwners) > 0 && (variables.isCreation || variables.cronOwners != ${cronOwnersOf("oldObject")} || ${occasionChanges})`,
  isController,
  // Even without the maintenance role, the controller creates runs and passes a NodeSetup's edits on to them.
  isControllersWork: `(variables.isStatus || ${isOfKind(ClusterJob)}) && variables.isController`,
  mayPatchNodes,
  mayEvict,
};

const reserve = (when: string, right: string, message: string) => ({
  expression: `!(${when}) || variables.${right} || variables.isControllersWork`,
  message,
});

const validations = [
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
  ...["mayPatchNodes", "mayEvict"].map((right) =>
    reserve(
      "variables.speaksForCronJob",
      right,
      "making a run count as a ClusterCronJob's, or changing its tick or trigger, needs the rights to patch nodes and to create pods/eviction in all namespaces: leave out ownerReferences, or trigger the ClusterCronJob",
    ),
  ),
];

/** Reserves `maintenance` for users who may patch nodes and, for a drain, evict pods. */
export const maintenancePolicy: RightsPolicy = {
  name: "clusterjob-maintenance",
  probe: "clusterjob-policy-probe",
  kinds: [ClusterJob, ClusterCronJob],
  variables,
  validations,
};
