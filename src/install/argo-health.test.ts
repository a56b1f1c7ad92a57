import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { LuaFactory } from "wasmoon";
import { parse } from "yaml";
import { ClusterJob } from "../api/cluster-job.js";
import { clusterJobStatus } from "../api/cluster-job-status.js";

// Users copy the script from the page, so the page is what is tested.
const page = readFileSync(new URL("../../docs/gitops.md", import.meta.url), "utf8");
const configMap = parse(/^## Argo CD$.*?^```yaml\n(.*?)^```/ms.exec(page)[1]);
const script = configMap.data[`resource.customizations.health.${ClusterJob.group}_${ClusterJob.kind}`];

const factory = new LuaFactory();
const GENERATION = 2;

/** Runs the script as Argo CD does: with the object in the global `obj`, as a plain table, and no Lua libraries. */
async function healthOf(status) {
  const lua = await factory.createEngine({ enableProxy: false, openStandardLibs: false });
  try {
    // Parsing drops any field that the CRD does not have, so a script that reads such a field fails its test.
    const fields = status && { status: clusterJobStatus.parse(status) };
    lua.global.set("obj", { metadata: { generation: GENERATION }, ...fields });
    return await lua.doString(script);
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
