import manifest from "../../package.json" with { type: "json" };
import { extras } from "../install/extras.js";
import { defineOperator } from "../kit/operator.js";
import { clusterJobController } from "./cluster-job-controller.js";
import { cronController } from "./cron-controller.js";
import { refuseWhileActive, removeRuns } from "./uninstall.js";

export const operator = defineOperator({
  name: "clusterjob",
  version: manifest.version,
  controllers: [clusterJobController(), cronController],
  extras,
  beforeUninstall: refuseWhileActive,
  afterUninstall: removeRuns,
});
