import { ClusterCronJob } from "../api/cluster-cron-job.js";
import { ClusterJob } from "../api/cluster-job.js";
import { NodeSetup } from "../api/node-setup.js";
import { isOfKind, may, REQUEST_VARIABLES, type RightsPolicy } from "./rights-policy.js";

const checksOf = (object: string) =>
  `(${isOfKind(ClusterJob)} ? ${object}.spec : ${object}.spec.clusterJobTemplate.spec).?healthChecks.orValue([])`;

const variables = {
  isCreation: REQUEST_VARIABLES.isCreation,
  checks: checksOf("object"),
  oldChecks: `variables.isCreation ? [] : ${checksOf("oldObject")}`,
  // A check that stays as it was needs no right, so an editor can still cancel or approve somebody else's run.
  looksElsewhere:
    "variables.checks.exists(c, c.?workloads.?namespace.orValue(request.namespace) != request.namespace && !(c in variables.oldChecks))",
  mayListDeployments: may("list", "apps", "deployments"),
  mayListStatefulSets: may("list", "apps", "statefulsets"),
  mayListDaemonSets: may("list", "apps", "daemonsets"),
};

// The controller has these rights itself, so the runs that it makes from a template pass.
const validations = [
  {
    expression:
      "!variables.looksElsewhere || (variables.mayListDeployments && variables.mayListStatefulSets && variables.mayListDaemonSets)",
    message:
      "a workloads health check on another namespace needs the right to list deployments, statefulsets and daemonsets in all namespaces: leave out its namespace, or ask an administrator to make this change",
  },
];

/** A check shows workloads' names and replica counts in status, so it may look only where its author may. */
export const healthPolicy: RightsPolicy = {
  name: "clusterjob-health-checks",
  probe: "clusterjob-health-policy-probe",
  kinds: [ClusterJob, ClusterCronJob, NodeSetup],
  variables,
  validations,
};
