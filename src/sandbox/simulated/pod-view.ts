import type { V1Container } from "@kubernetes/client-node";
import type { Pod } from "../../kit/core/builtins.js";
import type { Stored } from "../../kit/core/kind.js";

export type PodView = ReturnType<typeof viewOf>;

/** The fields of a pod that the simulated kubelet caches. */
export function viewOf({ metadata, spec, status }: Stored<Pod>) {
  const summary = ({ name, image = "" }: Pick<V1Container, "name" | "image">) => ({ name, image });
  return {
    name: metadata.name,
    namespace: metadata.namespace ?? "",
    uid: metadata.uid,
    node: spec?.nodeName ?? "",
    restartPolicy: spec?.restartPolicy,
    activeDeadlineSeconds: spec?.activeDeadlineSeconds,
    containers: spec?.containers.map(summary) ?? [],
    initContainers: spec?.initContainers?.map(summary) ?? [],
    deleting: metadata.deletionTimestamp !== undefined,
    ended: status?.phase === "Succeeded" || status?.phase === "Failed",
  };
}
