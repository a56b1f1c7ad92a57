import { expect, test } from "vitest";
import { RETRY_ANNOTATION } from "../api/names.js";
import { NodeSetup } from "../api/node-setup.js";
import { viewNode } from "../nodes/view.js";
import { decideSetup } from "./decide.js";
import { patchOf } from "./node-writes.js";
import { recordKeysOf } from "./state/record.js";
import { viewSetupRun } from "./state/run-view.js";

const ref = { name: "ca", namespace: "default" };
const creationTimestamp = "2030-01-01T00:00:00Z";

function setupOf(image, { metadata, spec, status } = {}) {
  const jobTemplate = { spec: { template: { spec: { containers: [{ name: "task", image }] } } } };
  const clusterJobTemplate = { spec: { jobTemplate, strategy: { type: "all" } } };
  return {
    metadata: { ...ref, uid: "setup", generation: 1, creationTimestamp, ...metadata },
    spec: NodeSetup.definition.spec.parse({ clusterJobTemplate, ...spec }),
    status,
  };
}

const NODE = {
  metadata: { name: "a", uid: "node-a", creationTimestamp },
  status: { conditions: [{ type: "Ready", status: "True" }], nodeInfo: { bootID: "first" } },
};

function decide(setup, node, ...runs) {
  const nodes = new Map([["a", viewNode(node)]]);
  const rest = { withTaints: [], usage: new Map(), operatorTolerations: [], now: Date.parse(creationTimestamp) };
  return decideSetup({ ref, setup, nodes, runs: runs.map(viewSetupRun), ...rest });
}

/** The run that the NodeSetup makes next, once it has ended with this result. */
function endedRun(setup, node, result) {
  const { metadata, spec } = decide(setup, node).create;
  const phase = result.state === "Succeeded" ? "Completed" : "Failed";
  const status = { phase, attempt: 1, results: [{ ...result, nodes: ["a"] }] };
  return { metadata: { ...metadata, creationTimestamp }, spec: { ...spec, attempt: 1 }, status };
}

/** The node once the run's result is recorded on it. */
function recorded(setup, node, run) {
  const { labels, annotations } = patchOf(decide(setup, node, run).nodeWrites[0], recordKeysOf(ref)).metadata;
  const kept = Object.fromEntries(Object.entries(labels).filter(([, value]) => value !== null));
  return { ...node, metadata: { ...node.metadata, labels: kept, annotations } };
}

test("an old retry does not rerun a node that failed while its NodeSetup was being deleted", () => {
  const retried = (value, more) => setupOf("v1", { metadata: { annotations: { [RETRY_ANNOTATION]: value }, ...more } });
  const run = endedRun(retried("old"), NODE, { state: "Failed", reason: "Cancelled" });
  const node = recorded(retried("old", { deletionTimestamp: creationTimestamp }), NODE, run);

  expect(decide(retried("old", { uid: "recreated" }), node).create).toBeUndefined();
  expect(decide(retried("new", { uid: "recreated" }), node).create.spec.nodeNames).toEqual(["a"]);
});

test("a node that booted still reruns its revision after a newer one failed to start there", () => {
  const spec = { rerunOnBoot: true };
  const first = setupOf("v1", { spec });
  const firstRun = endedRun(first, NODE, { state: "Succeeded" });
  const setUp = recorded(first, NODE, firstRun);
  const second = setupOf("v2", { spec, status: decide(first, setUp).status });
  const run = endedRun(second, setUp, { state: "Failed", reason: "StartTimeout", nothingRan: true });
  const booted = { ...setUp, status: { ...setUp.status, nodeInfo: { bootID: "second" } } };

  const { create } = decide(second, recorded(second, booted, run));
  expect(create?.spec.jobTemplate).toEqual(firstRun.spec.jobTemplate);
});

test("a run that someone retried is recorded even if it ended before the NodeSetup saw the retry", () => {
  const setup = setupOf("v1", { spec: { historyLimit: 0 } });
  const failed = endedRun(setup, NODE, { state: "Failed", reason: "TaskFailed" });
  const node = recorded(setup, NODE, failed);
  const retried = {
    metadata: { ...failed.metadata, finalizers: [] },
    spec: { ...failed.spec, attempt: 2 },
    status: { phase: "Completed", attempt: 2, results: [{ state: "Succeeded", nodes: ["a"] }] },
  };

  const { nodeWrites, edits, remove, status } = decide(setup, node, retried);
  expect(nodeWrites).toMatchObject([{ record: { succeeded: status.revision } }]);
  expect(edits).toMatchObject([{ metadata: { finalizers: failed.metadata.finalizers } }]);
  expect(remove).toEqual([]);
});
