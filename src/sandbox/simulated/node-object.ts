import { randomUUID } from "node:crypto";
import type { V1NodeCondition, V1Taint } from "@kubernetes/client-node";
import type { Node } from "../../kit/core/builtins.js";
import type { Wire } from "../../kit/core/kind.js";
import { LOOPBACK } from "../host/network.js";

export interface NodeOptions {
  name: string;
  labels?: Record<string, string>;
  taints?: Wire<V1Taint>[];
  ready?: boolean;
  /** How far the node's clock is ahead, or behind if negative. */
  clockOffsetMs?: number;
}

const NOT_READY = "node.kubernetes.io/not-ready";
const CAPACITY = { cpu: "8", memory: "32Gi", "ephemeral-storage": "100Gi", pods: "110" };

export function nodeObject(options: NodeOptions, kubeletVersion: string, logPort?: number): Node {
  const { name, labels, taints, ready = true, clockOffsetMs = 0 } = options;
  return {
    metadata: {
      name,
      labels: {
        // A node's name may be longer than a label's value.
        "kubernetes.io/hostname": name.slice(0, 63).replace(/[.-]+$/, ""),
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "simulated",
        ...labels,
      },
    },
    spec: { taints: ready ? taints : taintsWhen(ready, taints) },
    status: {
      ...(logPort && {
        addresses: [{ type: "InternalIP", address: LOOPBACK }],
        daemonEndpoints: { kubeletEndpoint: { Port: logPort } },
      }),
      capacity: CAPACITY,
      allocatable: CAPACITY,
      conditions: [readyCondition(ready, Date.now() + clockOffsetMs)],
      nodeInfo: {
        architecture: "amd64",
        operatingSystem: "linux",
        bootID: randomUUID(),
        machineID: randomUUID().replaceAll("-", ""),
        systemUUID: randomUUID(),
        kubeletVersion,
        kubeProxyVersion: "",
        kernelVersion: "simulated",
        osImage: "simulated",
        containerRuntimeVersion: "simulated",
      },
    },
  };
}

export function readyCondition(ready: boolean, nodeTime = Date.now()): Wire<V1NodeCondition> {
  const now = new Date(nodeTime).toISOString();
  return {
    type: "Ready",
    status: ready ? "True" : "False",
    reason: ready ? "KubeletReady" : "KubeletNotReady",
    message: "This node is simulated",
    lastHeartbeatTime: now,
    lastTransitionTime: now,
  };
}

/** The taints as the node lifecycle controller would leave them. */
export function taintsWhen(ready: boolean, taints: Wire<V1Taint>[] = []): Wire<V1Taint>[] {
  const others = taints.filter(({ key }) => key !== NOT_READY);
  if (ready) return others;
  const timeAdded = new Date().toISOString();
  return [...others, { key: NOT_READY, effect: "NoSchedule" }, { key: NOT_READY, effect: "NoExecute", timeAdded }];
}
