// Whether a node that has started still takes up its place.
import { SECOND } from "../../../src/time/instants.js";
import { claimOf, hasTaskEnded, isAbandoned, isDeleting, isFinished, isRunning } from "../cluster/store.js";
import { MAX_LAG } from "../controller/watch.js";
import {
  allPodsOf,
  exitedWith,
  failedTries,
  hasSucceeded,
  isClaimFor,
  isFinal,
  isMisplaced,
  podsOf,
} from "../history.js";

// The kubelets check that a pod in excess never runs.
const mayRunHere = (pod) => !isMisplaced(pod) && !isAbandoned(pod) && !pod.isExcess;

const unendedPods = (start, { store }) =>
  allPodsOf(start).filter((pod) => !hasTaskEnded(pod) && mayRunHere(pod) && store.get("Pod", pod.metadata.name));

/** Whether a pod is running or about to, and the controller has no licence to write it off. */
export function hasLivePod(start, world) {
  const { history, now } = world;
  const { startTimeoutSeconds } = history.specs.get(start.run);
  const troubled = ["unready", "deleted"].some((what) => history.nodeWas(start.node, what, start.at - MAX_LAG));
  const overdue = (pod) => now >= Date.parse(pod.metadata.deletionTimestamp) + startTimeoutSeconds * SECOND;
  const mayRun = (pod) => (isDeleting(pod) ? isRunning(pod) && !overdue(pod) : true);
  return !troubled && unendedPods(start, world).some(mayRun);
}

/** The earliest time from which the wait for a task's reboot may count: when the task ended, or the node went down. */
export function rebootWaitStart({ node, task, steps }, { history }) {
  const ends = podsOf(task).map(({ metadata }) => history.podEnds.get(metadata.name) ?? Infinity);
  const outages = history.outagesOf(node, steps.RunningTask - MAX_LAG).map(({ from }) => from);
  return Math.max(steps.RunningTask, Math.min(...ends, ...outages));
}

/** Whether the task has asked for a reboot that is neither over nor overdue. */
export function isRebootPending(start, world) {
  const { store, machines, history, now } = world;
  const { pod, askedAt } = machines.rebootOf(store.get("Node", start.node)) ?? {};
  if (!pod || !start.task.children.has(pod.metadata.name) || !start.ranAt || start.rebootedAt) return false;
  const { maintenance, startTimeoutSeconds } = history.specs.get(start.run);
  // A task that outlives its deletion by a start timeout is written off.
  if (askedAt + MAX_LAG >= Date.parse(pod.metadata.deletionTimestamp) + startTimeoutSeconds * SECOND) return false;
  const { timeoutSeconds } = maintenance.awaitReboot;
  return now < rebootWaitStart(start, world) + timeoutSeconds * SECOND;
}

export function isBusy(start, world) {
  const { store, history } = world;
  const node = store.get("Node", start.node);
  if (hasLivePod(start, world) || isClaimFor(start, claimOf(node))) return true;

  const run = store.get("ClusterJob", start.run);
  if (!run || isDeleting(run) || run.status?.attempt !== start.attempt) return false;
  if (isFinal(history.storedResult(start)) || start.isWithdrawn) return false;
  // It was withdrawn too, but its claim went with its node, so no release showed that.
  if (run.status.completionTime && !start.task.at) return false;
  if (unendedPods(start, world).length > 0) return true;
  if (run.spec.maintenance) return node !== undefined;
  if (run.spec.verify && hasSucceeded(start.task)) return !exitedWith(start.verify, 0);
  const job = [...start.task.children.values()].find(({ kind }) => kind === "Job");
  if (hasSucceeded(start.task) || (job && (isFinished(job) || isDeleting(job)))) return false;
  const { backoffLimit, activeDeadlineSeconds = Infinity } = run.spec.jobTemplate.spec;
  return failedTries(start.task) <= backoffLimit && world.now + SECOND < start.task.at + activeDeadlineSeconds * SECOND;
}
