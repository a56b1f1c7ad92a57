// Small hand-made inputs for the table tests of the pure core.
import { clusterJobSpec } from "../../src/api/cluster-job-spec.js";
import { restoreRollout } from "../../src/run/rollout/state/rollout.js";

export const NOW = Date.parse("2030-01-07T12:00:00Z");

/** The time this many seconds from NOW. */
export const at = (seconds) => NOW + seconds * 1000;
export const isoAt = (seconds) => new Date(at(seconds)).toISOString();

export function nodeView(name, more = {}) {
  const ready = more.notReadySince === undefined && { readySince: at(-9000) };
  return { name, uid: `uid-${name}`, createdAt: at(-9000), labels: {}, taints: [], version: "1", ...ready, ...more };
}

export function podView(node, more = {}) {
  const identity = { run: "run", runUid: "run-uid", node, nodeUid: `uid-${node}`, attempt: 1, role: "task", try: 0 };
  const progress = {
    started: more.ran ?? true,
    ran: true,
    queued: false,
    restarts: 0,
    finished: more.end !== undefined,
  };
  return {
    kind: "Pod",
    name: `pod-${node}`,
    uid: `pod-${node}`,
    createdAt: at(-60),
    ...identity,
    ...progress,
    ...more,
  };
}

/**
 * A run in its first attempt. `groups` is its plan, written as "ab c". `states` has a letter for each planned node, in
 * order: w(aiting), r(unning), s(ucceeded), f(ailed) or k (skipped).
 */
export function snapshotOf({ spec = {}, groups = "ab c", states = "www", progress = {}, status, ...more } = {}) {
  const STATES = { w: "Waiting", r: "Running", s: "Succeeded", f: "Failed", k: "Skipped" };
  const nodeGroups = groups.split(" ").map((nodes, index) => ({ name: `run-${index}`, nodes: [...nodes] }));
  const names = nodeGroups.flatMap(({ nodes }) => nodes);
  const jobTemplate = { spec: { template: { spec: { containers: [{ name: "task", image: "task" }] } } } };
  const run = {
    metadata: { name: "run", namespace: "default", uid: "run-uid", creationTimestamp: isoAt(-100), generation: 1 },
    spec: clusterJobSpec.parse({ jobTemplate, executor: "Pod", ...spec, strategy: { type: "all", ...spec.strategy } }),
    status: {
      attempt: 1,
      nodeGroups,
      results: names.map((node, index) => ({ state: STATES[states[index]], nodes: [node] })),
      progress: { begunGroups: 0, endedGroups: 0, ...progress },
      ...status,
    },
  };
  const { nodes = names.map((name) => nodeView(name)), ...rest } = more;
  return {
    run,
    nodes: new Map(nodes.map((node) => [node.name, node])),
    children: [],
    createRefusals: new Map(),
    patchRefusals: new Map(),
    drains: new Map(),
    sidePods: [],
    findings: new Map(),
    leaving: new Set(),
    rivals: [],
    lastPodEndAt: 0,
    warningAbout: () => undefined,
    now: NOW,
    ...rest,
  };
}

export function rolloutOf({ stopping = [], failing = [], ...options }) {
  return Object.assign(restoreRollout(snapshotOf(options)), { stopping, failing });
}
