import { ClusterJob } from "../api/cluster-job.js";
import { isSet } from "../api/fields/basics/cel.js";
import { RETRY_ANNOTATION, SETUP_FINALIZER, SETUP_LABEL } from "../api/names.js";
import { NodeSetup } from "../api/node-setup.js";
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

const variables = {
  ...REQUEST_VARIABLES,
  isSetup: isOfKind(NodeSetup),
  isSetupsRun: anyVersion([
    `v.metadata.?ownerReferences.orValue([]).exists(r, r.kind == '${NodeSetup.kind}')`,
    `'${SETUP_FINALIZER}' in v.metadata.?finalizers.orValue([])`,
    `'${SETUP_LABEL}' in v.metadata.?labels.orValue({})`,
  ]),
  // New nodes run the stable template, which may still drain after the spec has stopped doing so.
  drains: anyVersion(
    ["spec.clusterJobTemplate.spec", "status.stableTemplate"].map((path) => isSet(`${path}.maintenance.drain`, "v")),
  ),
  steers: `variables.isCreation || variables.isStatus || object.spec != oldObject.spec || ${annotationChanges(RETRY_ANNOTATION)}`,
  isController,
  mayPatchNodes,
  mayEvict,
};

const validations = [
  // A NodeSetup labels a node and lifts its taint when a run's status shows a success, so writes to both need the right.
  // The garbage collector passes, since it may patch anything.
  {
    expression: "!(variables.isSetup || variables.isSetupsRun) || variables.mayPatchNodes || variables.isController",
    message:
      "writing to a NodeSetup or its runs needs the right to patch nodes, since it labels nodes and lifts their taints: ask a node administrator to make this change",
  },
  {
    expression:
      "!(variables.isSetup && variables.drains && variables.steers) || variables.mayEvict || variables.isController",
    message:
      "maintenance.drain, in a NodeSetup's template or stable revision, needs the right to create pods/eviction in all namespaces: ask a node administrator to make this change",
  },
];

/**
 * Reserves NodeSetups and their runs for users who may patch nodes. It is apart from the maintenance policy because a
 * release that knows no NodeSetup overwrites that one, even when its downgrade is then refused.
 */
export const setupPolicy: RightsPolicy = {
  name: "clusterjob-node-setup",
  probe: "clusterjob-setup-policy-probe",
  kinds: [ClusterJob, NodeSetup],
  variables,
  validations,
};
