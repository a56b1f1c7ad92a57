import manifest from "../package.json" with { type: "json" };
import { ClusterCronJob } from "./api/cluster-cron-job.js";
import { ClusterJob } from "./api/cluster-job.js";
import { ClusterJobRecord } from "./api/cluster-job-record.js";
import { OPERATOR_NAME } from "./api/names.js";
import { NodeSetup } from "./api/node-setup.js";
import { cronController } from "./cron/controller.js";
import { extras } from "./install/extras.js";
import { refuseWhileActive, removeRuns } from "./install/uninstall.js";
import { defineOperator } from "./kit/index.js";
import { clusterJobController } from "./run/controller/controller.js";
import { setupController } from "./setup/controller/controller.js";

export const operator = defineOperator({
  name: OPERATOR_NAME,
  version: manifest.version,
  resources: [ClusterJob, ClusterCronJob, NodeSetup, ClusterJobRecord],
  controllers: [clusterJobController(), cronController, setupController()],
  refuseDowngrades: true,
  runAsImageUser: true,
  // Runs in any namespace compete for the same nodes, so one controller must see them all.
  needsAllNamespaces: true,
  extras,
  beforeUninstall: refuseWhileActive,
  afterUninstall: removeRuns,
});
