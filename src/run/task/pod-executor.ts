import { backoffLimitOf, jobSpecOf } from "../../api/fields/template-parts.js";
import { SECOND } from "../../time/instants.js";
import { childMetadata, pinnedPodSpec, undisrupted } from "./child-manifest.js";
import { bindsDirectly, wasRejectedOnArrival } from "./direct-binding.js";
import {
  type Executor,
  endLingeringPods,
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

  manifest(child) {
    const ofJob = child.task.jobTemplate.metadata;
    const ofPod = jobSpecOf(child.task).template.metadata;
    const metadata = childMetadata(
      child,
      undisrupted({
        labels: { ...ofJob?.labels, ...ofPod?.labels },
        annotations: { ...ofJob?.annotations, ...ofPod?.annotations },
      }),
    );
    const spec = pinnedPodSpec(child, bindsDirectly(child));
    // With the deadline on the pod, the kubelet ends an overlong task even while the controller is down.
    const seconds = Math.min(
      spec.activeDeadlineSeconds ?? Infinity,
      jobSpecOf(child.task).activeDeadlineSeconds ?? Infinity,
    );
    const activeDeadlineSeconds = seconds < 2 ** 31 ? seconds : undefined;
    return { kind: "Pod", metadata, spec: { ...spec, activeDeadlineSeconds } };
  },

  observe(task, facts) {
    const pods = facts.children.filter((child) => child.kind === "Pod");
    const success = lastEnd(pods, true);
    if (success) return { result: succeededWith(success), lasting: true };

    const limit = backoffLimitOf(task);
    const live = pods.filter(({ end }) => !end);
    // With restartPolicy OnFailure, a Job fails as soon as the restarts reach backoffLimit. Do the same.
    const crashing = live.find(({ restarts }) => restarts >= Math.max(limit, 1));
    if (crashing) return { result: failedWith(crashing.lastCrash) };
    if (live.length > 0) return observeLivePods(live, facts);

    const { activeDeadlineSeconds = Infinity } = jobSpecOf(task);
    const lasted = (pods.at(-1)?.end?.at ?? 0) - (pods[0]?.createdAt ?? 0);
    if (lasted >= activeDeadlineSeconds * SECOND) return { result: TASK_DEADLINE, lasting: true };

    const nextTry = Math.max(pods.length, (pods.at(-1)?.try ?? 0) + 1);
    // The scheduler would have waited for room, so a rejection by a full node does not use up a try.
    const failures = pods[0] && wasRejectedOnArrival(pods[0], task, facts.node) ? nextTry - 1 : nextTry;
    if (failures > limit) return { result: failedWith(lastEnd(pods, false)), lasting: true };
    const pause = observeBackoff(pods, failures);
    return pods.every(({ finished }) => finished)
      ? { ...pause, nextTry }
      : { ...pause, actions: endLingeringPods(pods) };
  },
};
