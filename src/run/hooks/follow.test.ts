import { expect, it } from "vitest";
import { at, podView, snapshotOf } from "../../../test/support/snapshots.js";
import { hooksAwaitedUntil, subjectOf } from "../status/hooks.js";
import { followHooks } from "./follow.js";

const call = { name: "chat", event: "Failed", attempt: 1, state: "Pending", since: at(-60) };
const spec = { hooks: [{ name: "chat", events: ["Failed"], pod: { image: "chat" } }] };
const snapshotWith = (more, hooks = [call]) => snapshotOf({ spec, status: { hooks }, ...more });
const pod = (more) => podView(subjectOf(call), { role: "hook", hasResultFinalizer: true, ...more });
const exited = (exitCode, second, more) =>
  pod({ end: { succeeded: exitCode === 0, exitCode, at: at(second) }, ...more });
const refused = (permanent) => ({
  createRefusals: new Map([[subjectOf(call), { message: "no", permanent, retryAt: at(5) }]]),
});

it.each([
  ["it has no pod", {}, "Pending", ["create"]],
  ["its pod runs", { sidePods: [pod()] }, "Pending", []],
  ["its pod has succeeded", { sidePods: [exited(0, -1)] }, "Succeeded", []],
  ["its pod has just failed", { sidePods: [exited(1, -1)] }, "Pending", []],
  ["the pause is over", { sidePods: [exited(1, -9)] }, "Pending", ["create"]],
  ["its third pod has failed", { sidePods: [exited(1, -1, { try: 2 })] }, "Failed", []],
  ["its pod never starts", { sidePods: [pod({ ran: false, createdAt: at(-900) })] }, "Failed", []],
  ["its pod is refused for now", refused(false), "Pending", []],
  ["its pod is refused for good", refused(true), "Failed", []],
  ["the hook was removed", { spec: {} }, "Failed", []],
])("follows a call when %s", (_case, more, state, requests) => {
  const { calls, actions } = followHooks(snapshotWith(more));
  expect([calls[0].state, actions.map(({ type }) => type)]).toEqual([state, requests]);
});

it("lets go of a pod once the call's end is stored", () => {
  const snapshot = snapshotWith({ sidePods: [exited(0, -1)] }, [{ ...call, state: "Succeeded" }]);
  expect(followHooks(snapshot).actions).toMatchObject([{ type: "removeFinalizer" }]);
});

it("keeps a run for a pending call, for five minutes at most", () => {
  expect(hooksAwaitedUntil(snapshotWith({}).run)).toBe(at(240));
  expect(hooksAwaitedUntil(snapshotWith({}, [{ ...call, state: "Failed" }]).run)).toBe(0);
});
