import { expect, it } from "vitest";
import { at } from "../../../test/support/snapshots.js";
import { nextFinding } from "../task/polls.js";
import { faultsIn, followWorkloads } from "./workloads.js";

it.each([
  ["Deployment", 3, { availableReplicas: 3 }, undefined],
  ["Deployment", 3, { availableReplicas: 4 }, undefined],
  ["Deployment", 0, {}, undefined],
  ["Deployment", 3, {}, "has 0 of 3 available"],
  ["Deployment", 3, { availableReplicas: 3, observedGeneration: 1 }, "has no status for its latest spec"],
  ["StatefulSet", 2, { availableReplicas: 1 }, "has 1 of 2 available"],
  ["DaemonSet", undefined, { desiredNumberScheduled: 2, numberAvailable: 2 }, undefined],
  ["DaemonSet", undefined, { desiredNumberScheduled: 2 }, "has 0 of 2 available"],
])("judges a %s of %s replicas with the status %j", (kind, replicas, status, fault) => {
  const metadata = { name: "web", generation: 2 };
  const workload = { kind, metadata, spec: { replicas }, status: { observedGeneration: 2, ...status } };
  expect([...faultsIn([workload], "shop").values()]).toEqual(fault ? [`${kind} shop/web ${fault}`] : []);
});

const ANSWERS = { ok: {}, short: { found: new Map([["web", "web is short"]]) }, error: { error: "refused" } };

// The keys are seconds, and holdSeconds is 10.
it.each([
  [{}, 0, "Checking"],
  [{ 0: "ok", 9: "ok" }, 11, "Holding"],
  [{ 0: "ok", 5: "ok", 10: "ok" }, 10, "Passed"],
  [{ 0: "ok", 5: "short", 6: "ok", 15: "ok" }, 15, "Holding"],
  [{ 0: "ok", 5: "error", 6: "ok", 15: "ok" }, 15, "Holding"],
  [{ 0: "ok", 60: "ok" }, 60, "Holding"],
  [{ 0: "ok", 10: "ok" }, 60, "Checking"],
  [{ 0: "ok", 10: "short" }, 10, "Unhealthy"],
  [{ 0: "ok", 10: "error" }, 10, "Unhealthy"],
])("after the polls %j, at second %i a check is %s", (polls, now, state) => {
  const findings = new Map();
  for (const [second, answer] of Object.entries(polls)) {
    findings.set("id", nextFinding(findings.get("id"), { at: at(second), found: new Map(), ...ANSWERS[answer] }));
  }
  const facts = { check: { holdSeconds: 10 }, task: { owner: {} }, findings, now: at(now) };
  expect(followWorkloads({}, { id: "id", state: "Checking" }, facts).next.state).toBe(state);
});
