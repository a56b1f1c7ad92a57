import { runSpecFor } from "../input/file/manifest-file.js";
import { type Conversion, readPodTemplate, type Source } from "./conversion.js";

// OpenKruise stores this when parallelism is not set.
const UNLIMITED = 2 ** 31 - 1;

/** An OpenKruise BroadcastJob, v1alpha1 or v1beta1, as a ClusterJob. */
export function convertBroadcastJob(source: Source): Conversion {
  const { spec, note } = source;
  const { template, pod, nodeNames } = readPodTemplate(source);
  note(
    "A ClusterJob also runs on cordoned nodes, which a BroadcastJob leaves out. To spare one, list it in skipNodes.",
  );

  const failure = spec.map("failurePolicy");
  const onFailure = failure.get("type", { type: "string", enum: ["FailFast", "Continue", "Pause"] });
  if (onFailure === "Pause") {
    note("spec.failurePolicy.type Pause becomes failureStrategy exit. After a failure, go on with clusterjob retry.");
  }
  // restartLimit counts container restarts, so OpenKruise never tries again with restartPolicy Never.
  const restartLimit = failure.integer("restartLimit") ?? 0;
  const backoffLimit = pod.restartPolicy === "OnFailure" ? restartLimit : 0;
  if (backoffLimit !== restartLimit) {
    note("spec.failurePolicy.restartLimit is left out: it has an effect only with restartPolicy OnFailure.");
  }
  const run = { ...runSpecFor({ backoffLimit, template }), nodeNames };
  run.failureStrategy = onFailure === "Continue" ? "keepgoing" : "exit";

  const parallelism = spec.amount("parallelism");
  if (parallelism && parallelism !== UNLIMITED) run.strategy.maxParallel = parallelism;
  if (parallelism === 0) note("spec.parallelism is 0, so the run is suspended. Set maxParallel before you resume it.");
  if (spec.boolean("paused") || parallelism === 0) run.suspend = true;

  const completion = spec.map("completionPolicy");
  if (completion.get("type", { type: "string", enum: ["Always", "Never"] }) === "Never") {
    note(
      "spec.completionPolicy.type is Never, but a ClusterJob does not run on nodes that join later. " +
        "For those, make it a NodeSetup: change the kind, and move spec to spec.clusterJobTemplate.spec.",
    );
  } else {
    run.activeDeadlineSeconds = completion.integer("activeDeadlineSeconds");
    run.ttlSecondsAfterFinished = completion.integer("ttlSecondsAfterFinished");
  }
  return { run };
}
