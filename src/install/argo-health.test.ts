import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { LuaFactory } from "wasmoon";
import { parse } from "yaml";
import { ClusterJob } from "../api/cluster-job.js";
import { NodeSetup } from "../api/node-setup.js";

// Users copy the script from the page, so the page is what is tested.
const page = readFileSync(new URL("../../docs/gitops.md", import.meta.url), "utf8");
const configMap = parse(/^## Argo CD$.*?^```yaml\n(.*?)^```/ms.exec(page)[1]);
const scriptOf = ({ group, kind }) => configMap.data[`resource.customizations.health.${group}_${kind}`];

const factory = new LuaFactory();
const GENERATION = 2;

/** Runs the script as Argo CD does: with the object in the global `obj`, as a plain table, and no Lua libraries. */
async function healthOf(status, resource = ClusterJob) {
  const lua = await factory.createEngine({ enableProxy: false, openStandardLibs: false });
  try {
    // Parsing drops any field that the CRD does not have, so a script that reads such a field fails its test.
    const fields = status && { status: resource.definition.status.parse(status) };
    lua.global.set("obj", { metadata: { generation: GENERATION }, ...fields });
    return await lua.doString(scriptOf(resource));
  } finally {
    lua.global.close();
  }
}

test.for([
  ["no status", undefined],
  ["a Completed status from before an edit", { observedGeneration: GENERATION - 1, phase: "Completed" }],
  ["a Failed status from before a retry", { observedGeneration: GENERATION - 1, phase: "Failed" }],
])("a run with %s is Progressing", async ([, status]) => {
  expect(await healthOf(status)).toEqual({ status: "Progressing", message: "Waiting for the controller" });
});

test.for([
  ["Preparing", "Progressing"],
  ["Running", "Progressing"],
])("a %s run with no reason or message is %s", async ([phase, health]) => {
  expect(await healthOf({ observedGeneration: GENERATION, phase })).toEqual({ status: health });
});

test.for([
  ["Preparing", "Suspended", "Suspended"],
  ["Running", "Suspended", "Suspended"],
  ["Running", "AwaitingApproval", "Suspended"],
  ["Preparing", "OutsideWindow", "Progressing"],
  ["Preparing", "WaitingForLock", "Progressing"],
  ["Running", "Soaking", "Progressing"],
  ["Running", "WaitingForNode", "Progressing"],
  ["Running", "FailureLimitReached", "Progressing"],
  ["Completed", "AllNodesSucceeded", "Healthy"],
  ["Completed", "CompletedWithSkips", "Healthy"],
  ["Failed", "NodesFailed", "Degraded"],
  ["Failed", "Cancelled", "Degraded"],
])("a %s run with the reason %s is %s", async ([phase, reason, health]) => {
  const message = "The run's own message.";
  const status = { observedGeneration: GENERATION, phase, reason, message };
  expect(await healthOf(status)).toEqual({ status: health, message });
});

function setupStatus(state, reason, observedGeneration = GENERATION) {
  const message = "The NodeSetup's own message.";
  const conditions = ["Ready", "Reconciling", "Stalled"].map((type) => ({
    type,
    status: type === state ? "True" : "False",
    reason,
    message,
    lastTransitionTime: "2026-01-01T00:00:00Z",
  }));
  return { observedGeneration, reason, message, conditions };
}

test.for([
  ["no status", undefined],
  ["a Ready status from before an edit", setupStatus("Ready", "UpToDate", GENERATION - 1)],
  ["a Stalled status from before a revert", setupStatus("Stalled", "RolloutStopped", GENERATION - 1)],
])("a NodeSetup with %s is Progressing", async ([, status]) => {
  expect(await healthOf(status, NodeSetup)).toEqual({ status: "Progressing", message: "Waiting for the controller" });
});

test.for([
  ["Ready", "UpToDate", "Healthy"],
  ["Ready", "UpToDateWithSkips", "Healthy"],
  ["Ready", "NoMatchingNodes", "Healthy"],
  ["Reconciling", "SettingUpNodes", "Progressing"],
  ["Reconciling", "RollingOut", "Progressing"],
  ["Reconciling", "WaitingForNode", "Progressing"],
  ["Reconciling", "OutsideWindow", "Progressing"],
  ["Reconciling", "CannotPatchNode", "Progressing"],
  ["Reconciling", "FailedCreate", "Progressing"],
  ["Reconciling", "Suspended", "Suspended"],
  ["Reconciling", "AwaitingApproval", "Suspended"],
  ["Stalled", "RolloutStopped", "Degraded"],
  ["Stalled", "NodesFailed", "Degraded"],
])("a %s NodeSetup with the reason %s is %s", async ([state, reason, health]) => {
  const status = setupStatus(state, reason);
  expect(await healthOf(status, NodeSetup)).toEqual({ status: health, message: status.message });
});
