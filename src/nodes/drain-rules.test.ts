import { expect, it } from "vitest";
import { classifyForDrain, viewNodePod } from "./drain-rules.js";

const ownedBy = (kind, controller = true) => ({ ownerReferences: [{ kind, controller }] });
const replica = ownedBy("ReplicaSet");
const daemon = ownedBy("DaemonSet");
const mirror = { annotations: { "kubernetes.io/config.mirror": "" } };
const volumes = [{ hostPath: { path: "/" } }, { emptyDir: {} }];
const EMPTY_DIR = "uses emptyDir: set deleteEmptyDirData";
const OWNERLESS = "has no controller: set force";

it.each([
  ["a replica", replica, "evict"],
  ["a replica that is being deleted", { ...replica, deletionTimestamp: "2026-01-01T00:00:00Z" }, "evict"],
  ["a DaemonSet's pod", { ...daemon, volumes }, "stay"],
  ["a DaemonSet's pod, with force", { ...daemon, force: true }, "stay"],
  ["a DaemonSet's finished pod", { ...daemon, phase: "Failed" }, "evict"],
  ["a mirror pod", { ...mirror, volumes }, "stay"],
  ["a finished mirror pod", { ...mirror, phase: "Succeeded" }, "stay"],
  ["emptyDir", { ...replica, volumes, force: true }, EMPTY_DIR],
  ["emptyDir, when allowed", { ...replica, volumes, deleteEmptyDirData: true }, "evict"],
  ["an ownerless pod", { deleteEmptyDirData: true }, OWNERLESS],
  ["a pod whose owner is no controller", ownedBy("DaemonSet", false), OWNERLESS],
  ["an ownerless pod, with force", { force: true }, "evict"],
  ["an ownerless pod with emptyDir", { volumes }, `${EMPTY_DIR}; ${OWNERLESS}`],
  ["the same once it has finished", { volumes, phase: "Succeeded" }, "evict"],
])("sorts %s", (_, { volumes, phase = "Running", force = false, deleteEmptyDirData = false, ...metadata }, verdict) => {
  const pod = viewNodePod({
    metadata: { namespace: "ns", name: "p", uid: "1", ...metadata },
    spec: { volumes },
    status: { phase },
  });
  expect(classifyForDrain([pod], { force, deleteEmptyDirData })).toMatchObject({
    evict: verdict === "evict" ? [pod] : [],
    blockers: ["evict", "stay"].includes(verdict) ? [] : [`ns/p (${verdict})`],
  });
});
