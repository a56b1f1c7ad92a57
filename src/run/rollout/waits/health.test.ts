import { expect, it } from "vitest";
import { rolloutOf } from "../../../../test/support/snapshots.js";
import { updateHealth } from "./health.js";

function healthAfter({ states, health, maxParallel, mayStart = true }) {
  const spec = { healthChecks: [{ name: "shop", workloads: {} }], strategy: { maxParallel } };
  const rollout = rolloutOf({ spec, groups: "abc", states, progress: { health: { rounds: 1, ...health } } });
  updateHealth(mayStart, rollout);
  return rollout.progress.health;
}

const afterA = { passed: true, unchecked: ["a"] };

it.each([
  ["nothing has passed yet", { states: "www" }, []],
  ["nothing has passed, and another gate is closed", { states: "www", mayStart: false }, undefined],
  ["a pass stands", { states: "www", health: { passed: true } }, undefined],
  ["a node waits for the place of one that ended", { states: "srw", maxParallel: 2, health: afterA }, ["a"]],
  ["no node waits for that place", { states: "srr", maxParallel: 3, health: afterA }, undefined],
  ["the last node has ended", { states: "sss", health: afterA }, ["a"]],
  ["a node has ended behind a closed gate", { states: "sww", mayStart: false, health: afterA }, ["a"]],
  ["a retry has no node left to run", { states: "sss" }, []],
])("begins a round, or none, when %s", (_case, options, covered) => {
  const health = healthAfter(options);
  expect([health.rounds, health.covered]).toEqual([covered ? 2 : 1, covered]);
});

it("leaves a node that ends during a round to the next one", () => {
  const health = { inRound: true, covered: ["a"], unchecked: ["b"] };
  expect(healthAfter({ states: "ssw", health })).toMatchObject({ rounds: 1, ...health });
});

it("lets a pass expire at a closed gate, unless no node is left to start", () => {
  const atGate = { health: { passed: true }, mayStart: false };
  expect(healthAfter({ states: "sww", ...atGate }).passed).toBeUndefined();
  expect(healthAfter({ states: "sss", ...atGate }).passed).toBe(true);
});
