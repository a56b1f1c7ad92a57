// The peer is OpenKruise's BroadcastJob controller, run without its webhook.

import { readFileSync } from "node:fs";
import { parseAllDocuments } from "yaml";
import type { CustomResourceDefinition } from "../../src/kit/core/builtins.js";
import type { Kind, KubeObject } from "../../src/kit/core/kind.js";
import { assertRanOnce } from "../harness/cluster.js";
import { onSettledCluster } from "../harness/cpu.js";
import type { Measure } from "../harness/measure.js";
import { startProcess } from "../harness/process.js";
import { watchRun } from "../harness/watch-text.js";
import { POD_SPEC, RUN } from "../harness/workload.js";

const BroadcastJob: Kind<KubeObject & { spec: object }> = {
  group: "apps.kruise.io",
  version: "v1alpha1",
  kind: "BroadcastJob",
  plural: "broadcastjobs",
  namespaced: true,
};
const NO_PORTS = [
  "--enable-leader-election=false",
  "--enable-pprof=false",
  "--metrics-addr=0",
  "--health-probe-addr=0",
];
const LIFTED_LIMITS = ["--rest-config-qps=1000", "--rest-config-burst=2000"];

/** `paths` names YAML files, with commas between them. */
export function peerCrds(paths: string): CustomResourceDefinition[] {
  const documents = paths.split(",").flatMap((path) => parseAllDocuments(readFileSync(path, "utf8")));
  return documents.flatMap((document) => document.toJS() ?? []);
}

function peerWith(flags: string[]): Measure {
  return async (cluster, { batch }, { peerController }) => {
    if (!peerController) throw new Error("To measure the peer, give --peer-controller.");
    const controller = await startProcess(cluster, [peerController, ...NO_PORTS, ...flags], {
      kubeconfig: cluster.kubeconfig,
      ready: "Starting workers",
    });
    const spec = {
      // A sliding window, which is less work than batches that wait for their last node.
      parallelism: batch ?? 2 ** 31 - 1,
      completionPolicy: { type: "Always" },
      failurePolicy: { type: "FailFast" },
      template: { spec: POD_SPEC },
    };
    const { ended } = await watchRun(cluster, BroadcastJob, RUN.name);
    const figures = await onSettledCluster(async () => {
      const began = performance.now();
      await cluster.client.create(BroadcastJob, { metadata: RUN, spec });
      return { seconds: ((await ended).at - began) / 1000 };
    });
    assertRanOnce(cluster.simulated.executions, cluster.nodes);
    return { ...figures, ...controller.usage() };
  };
}

export const PEERS = { peer: peerWith([]), "peer-unlimited": peerWith(LIFTED_LIMITS) };

export const isPeer = (subject: string) => Object.hasOwn(PEERS, subject);
