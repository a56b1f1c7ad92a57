import { expect, it } from "vitest";
import { at, NOW, snapshotOf } from "../../../test/support/snapshots.js";
import { decide } from "../rollout/decide.js";
import { nextFinding } from "../task/polls.js";
import { followCheck } from "./check.js";

const check = { name: "shop", workloads: {}, holdSeconds: 10, timeoutSeconds: 600 };

it.each([
  [-5, ["create", "create"]],
  [-3600, ["poll"]],
])("a pass from %d s leads to %s", (seconds, expected) => {
  const health = { rounds: 1, passed: true, passedAt: at(seconds) };
  const { actions } = decide(snapshotOf({ spec: { healthChecks: [check] }, progress: { health } }));
  expect(actions.map(({ type }) => type)).toEqual(expected);
});

it.each([
  ["Passed", false],
  ["Holding", true],
])("one bad poll of a check that has been %s for an hour: timed out is %s", (state, expected) => {
  const known = { task: { attempt: 1, owner: {} }, findings: new Map(), now: NOW };
  const { id } = followCheck(check, { number: 1, stored: [] }, known).next;
  known.findings.set(id, { at: at(-1), found: new Map([["shop", "has 0 of 1 available"]]) });
  const round = { number: 1, stored: [{ id, name: "shop", state, since: at(-3600) }], idleSince: at(-3600) };
  expect(followCheck(check, round, known).timedOut).toBe(expected);
});

it("a slow answer counts as an error", () => {
  expect(nextFinding(undefined, { at: at(-1), found: new Map() }, NOW).clearSince).toBe(at(-1));
  expect(nextFinding(undefined, { at: at(-20), found: new Map() }, NOW).error).toMatch(/too slowly/);
});
