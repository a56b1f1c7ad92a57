// Whether a node that has started still takes up its place.
import { SECOND } from "../../../src/time/instants.js";
import { claimOf, hasEnded, isAbandoned, isDeleting, isFinished, isRunning } from "../cluster/store.js";
import { MAX_LAG } from "../controller/watch.js";
import { failedTries, hasSucceeded, isClaimFor, isFinal, podsOf } from "../history.js";

const unendedPods = ({ task, check }, { store }) =>
  [...podsOf(task), ...podsOf(check)].filter(
    (pod) => !hasEnded(pod) && !isAbandoned(pod) && store.get("Pod", pod.metadata.name),
  );

/** Whether a pod is running or about to, and the controller has no licence to write it off. */
export function hasLivePod(start, world) {
  const { history, now } = world;
  const { startTimeoutSeconds } = history.specs.get(start.run);
  const troubled = ["unready", "deleted"].some((what) => history.nodeWas(start.node, what, start.at - MAX_LAG));
  const overdue = (pod) => now >= Date.parse(pod.metadata.deletionTimestamp) + startTimeoutSeconds * SECOND;
  const mayRun = (pod) => (isDeleting(pod) ? isRunning(pod) && !overdue(pod) : true);
  return !troubled && unendedPods(start, world).some(mayRun);
}

export function isBusy(start, world) {
  const { store, history } = world;
  const node = store.get("Node", start.node);
  if (hasLivePod(start, world) || isClaimFor(start, claimOf(node))) return true;

  const run = store.get("ClusterJob", start.run);
  if (!run || isDeleting(run) || run.status?.attempt !== start.attempt) return false;
  if (isFinal(history.storedResult(start))) return false;
  if (unendedPods(start, world).length > 0) return true;
  if (run.spec.maintenance) return node !== undefined;
  const job = [...start.task.children.values()].find(({ kind }) => kind === "Job");
  if (hasSucceeded(start.task) || (job && (isFinished(job) || isDeleting(job)))) return false;
  return failedTries(start.task) <= run.spec.jobTemplate.spec.backoffLimit;
}
