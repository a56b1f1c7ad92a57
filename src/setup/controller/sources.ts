import { defineSource, Pod, type Stored } from "../../kit/index.js";
import { OPERATOR_PODS, viewNodePod } from "../../nodes/drain-rules.js";
import { watchOwnedRuns } from "../../owner/controller.js";
import { SETUP_OWNERSHIP, viewSetupRun } from "../state/run-view.js";

export const ownRuns = watchOwnedRuns(SETUP_OWNERSHIP, viewSetupRun);

/** The tolerations of the controller's own pods. */
export const operatorPodSource = defineSource(Pod, {
  ...OPERATOR_PODS,
  project(pod: Stored<Pod>) {
    const { isOperator, deleting, finished } = viewNodePod(pod);
    return isOperator && !deleting && !finished ? (pod.spec?.tolerations ?? []) : undefined;
  },
});
