import { expect, it } from "vitest";
import { at, NOW, nodeView, podView, snapshotOf } from "../../../test/support/snapshots.js";
import { decide } from "./decide.js";

it.each([
  ["a pod that matches waitForPods has landed on it", {}, [["a", "ns/backup"]]],
  ["the run is suspended", { suspend: true }, []],
  ["it is in skipNodes", { skipNodes: ["a"] }, []],
])("claims a Node that has registered again, even if %s", (_case, spec, pods) => {
  const waitForPods = { matchLabels: { app: "backup" } };
  const { actions, status } = decide(
    snapshotOf({
      spec: { maintenance: { cordon: true, waitForPods, awaitReboot: { nodeMayReregister: true } }, ...spec },
      groups: "a",
      states: "r",
      progress: { begunGroups: 1, reboots: [{ node: "a", uid: "uid-a", bootId: "first", until: at(60) }] },
      nodes: [nodeView("a", { uid: "new", bootId: "second" })],
      children: [podView("a", { end: { succeeded: true, exitCode: 0 } })],
      findings: new Map([["waitForPods", { at: NOW, found: new Map(pods) }]]),
    }),
  );
  expect(status.results).toMatchObject([{ state: "Running", reason: "Rebooting" }]);
  expect(actions).toMatchObject([{ type: "patchNode", change: { unschedulable: true } }]);
});

it("stores a new canary before it starts, also when the old one's skip is already stored", () => {
  const spec = { skipNodes: ["a"], strategy: { canaryNodes: 1 } };
  const decision = decide(snapshotOf({ spec, groups: "a bc", states: "kww", progress: { begunGroups: 1 } }));
  expect(decision).toMatchObject({ storeFirst: true, actions: [{ type: "create", node: "b" }] });
});
