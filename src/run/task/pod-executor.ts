import { backoffLimitOf, jobSpecOf } from "../../api/fields/template-parts.js";
import { SECOND } from "../../time/instants.js";
import { childMetadata, pinnedPodSpec } from "./child-manifest.js";
import { bindsOutright, wasTurnedAway } from "./direct-binding.js";
import {
  type Executor,
  failedWith,
  lastEnd,
  observeBackoff,
  observeLivePods,
  succeededWith,
  TASK_DEADLINE,
} from "./executor.js";

/** Does the Job controller's work for a single pod, without its request limit. */
export const podExecutor: Executor = {
  queueLimit: 100,

  manifest(launch) {
    const ofJob = launch.run.spec.jobTemplate.metadata;
    const ofPod = jobSpecOf(launch.run.spec).template.metadata;
    const metadata = childMetadata(launch, {
      labels: { ...ofJob?.labels, ...ofPod?.labels },
      annotations: { ...ofJob?.annotations, ...ofPod?.annotations },
    });
    const spec = pinnedPodSpec(launch);
    // The kubelet then ends an overlong task even while the controller is down.
    const seconds = Math.min(
      spec.activeDeadlineSeconds ?? Infinity,
      jobSpecOf(launch.run.spec).activeDeadlineSeconds ?? Infinity,
    );
    const activeDeadlineSeconds = seconds < 2 ** 31 ? seconds : undefined;
    const nodeName = bindsOutright(launch) ? launch.node.name : undefined;
    return { kind: "Pod", metadata, spec: { ...spec, activeDeadlineSeconds, nodeName } };
  },

  observe(children, snapshot) {
    const pods = children.filter((child) => child.kind === "Pod");
    const success = lastEnd(pods, true);
    if (success) return { result: succeededWith(success), lasting: true };

    const limit = backoffLimitOf(snapshot.run.spec);
    const live = pods.filter(({ finished }) => !finished);
    // With restartPolicy OnFailure a Job counts restarts, and allows one fewer than it allows pods.
    const crashing = live.find(({ restarts }) => restarts >= Math.max(limit, 1));
    if (crashing) return { result: failedWith(crashing.lastCrash, "TaskFailed") };
    if (live.length > 0) return observeLivePods(live, snapshot);

    const { activeDeadlineSeconds = Infinity } = jobSpecOf(snapshot.run.spec);
    const lasted = (pods.at(-1)?.end?.at ?? 0) - (pods[0]?.createdAt ?? 0);
    if (lasted >= activeDeadlineSeconds * SECOND) return { result: TASK_DEADLINE, lasting: true };

    const nextTry = Math.max(pods.length, (pods.at(-1)?.try ?? 0) + 1);
    // The scheduler would have waited for room, so being turned away for lack of it costs no try.
    const failures = pods[0] && wasTurnedAway(pods[0], snapshot) ? nextTry - 1 : nextTry;
    if (failures > limit) return { result: failedWith(lastEnd(pods, false), "TaskFailed"), lasting: true };
    return { ...observeBackoff(pods, failures), nextTry };
  },
};
