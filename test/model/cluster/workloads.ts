// The pods that a drain finds on a node. Their `fate` is the model's own, and the controller does not read it.
import { SECOND } from "../../../src/time/instants.js";
import { deletedAt, isChild, isDeleting, isReady } from "./store.js";

const ownedBy = (kind) => ({ ownerReferences: [{ kind, name: "app", uid: "app", controller: true }] });

const SORTS = {
  replica: { weight: 16 },
  budgeted: { weight: 5, budgets: 1 },
  daemon: { weight: 5, metadata: ownedBy("DaemonSet") },
  mirror: { weight: 2, metadata: { annotations: { "kubernetes.io/config.mirror": "hash" } } },
  finished: { weight: 2, metadata: {}, phase: "Succeeded" },
  bare: { weight: 1, metadata: {} },
  emptyDir: { weight: 1, volumes: [{ name: "scratch", emptyDir: {} }] },
  twiceBudgeted: { weight: 1, budgets: 2 },
};
const WEIGHTED_SORTS = Object.entries(SORTS).flatMap(([sort, { weight }]) => Array(weight).fill(sort));

export const mustLeave = (pod) => !["daemon", "mirror"].includes(pod.fate?.sort);

/** Whether a drain with these options may not evict the pod. */
export const isBlocker = ({ fate }, { force, deleteEmptyDirData }) =>
  (fate?.sort === "bare" && !force) || (fate?.sort === "emptyDir" && !deleteEmptyDirData);

/** Puts a pod on some node that takes pods, if there is one. */
export function scheduleWorkload({ store, dice, now }, sort = dice.pick(WEIGHTED_SORTS)) {
  const node = dice.pick(store.list("Node").filter((node) => isReady(node) && !node.spec.unschedulable));
  if (!node) return;
  const { metadata = ownedBy("ReplicaSet"), volumes, budgets, phase = "Running" } = SORTS[sort];
  store.create({
    kind: "Pod",
    metadata: { ...metadata, namespace: "apps", name: `${sort}-${dice.between(0, 2 ** 30).toString(36)}` },
    spec: { nodeName: node.metadata.name, volumes },
    status: { phase },
    fate: {
      sort,
      budgets,
      protectedUntil: now + dice.pick([5, 15, 15, 40, Infinity]) * SECOND,
      stopsAfter: (dice.chance(0.03) ? 3000 : dice.pick([0, 0, 1, 3, 8])) * SECOND,
    },
  });
}

/** Ends the workloads that were evicted or have lost their node. A ReplicaSet replaces its own. */
export function* workloads(world) {
  const { store } = world;
  for (const pod of store.list("Pod")) {
    if (isChild(pod)) continue;
    const node = store.get("Node", pod.spec.nodeName);
    const act = () => {
      store.delete(pod, { force: true });
      if (pod.metadata.ownerReferences?.[0].kind === "ReplicaSet") scheduleWorkload(world, pod.fate.sort);
    };
    if (!node) yield { act };
    else if (isDeleting(pod) && isReady(node)) yield { at: deletedAt(pod) + pod.fate.stopsAfter, act };
  }
}
