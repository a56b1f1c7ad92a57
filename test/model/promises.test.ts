import { expect, test } from "vitest";
import { World } from "./world.js";

// A longer search: MODEL_SEED=1000000 MODEL_RUNS=20000 npx vitest run test/model/promises.test.ts
const FIRST_SEED = Number(process.env.MODEL_SEED ?? 1);
const USUAL_RUNS = 350;
const RUNS = Number(process.env.MODEL_RUNS ?? USUAL_RUNS);

/** A search in which one of these is rare proves little. */
const SITUATIONS = [
  ...["start by Job", "start by Pod", "start in a retry", "another try", "maxParallel reached", "lock handed over"],
  ...["start after a canary", "start after a soak", "start after approval", "start within the failure budget"],
  ...["restart", "stallWatch", "action left out", "status write skipped", "create refused"],
  ...["Suspended", "OutsideWindow", "WaitingForLock", "Soaking", "AwaitingApproval", "WaitingForNode"],
  ...["AllNodesSucceeded", "CompletedWithSkips", "NodesFailed", "FailureLimitReached", "CanaryFailed", "Cancelled"],
  ...["Failed TaskFailed", "Failed DeadlineExceeded", "Failed StartTimeout", "Failed Rejected", "Failed NodeNotReady"],
  ...["Failed NodeDeleted", "Failed Deleted", "Failed Cancelled", "Failed UnhealthyAfterRun"],
  ...["Skipped NodeDeleted", "Skipped NodeNotReady", "Skipped UntoleratedTaint"],
];

/** Lives through a history again, this time writing down what happens. */
function traceOf(seed: number): string {
  const trace = [];
  expect(() => new World(seed, new Map(), trace).live()).toThrow();
  return trace.slice(-300).join("\n");
}

test("the promises hold through random specs and histories", { timeout: 60_000 + RUNS * 100 }, () => {
  const coverage = new Map();
  for (let seed = FIRST_SEED; seed < FIRST_SEED + RUNS; seed++) {
    try {
      new World(seed, coverage).live();
    } catch (cause) {
      throw new Error(`${cause.message}\nRepeat it with MODEL_SEED=${seed} MODEL_RUNS=1.\n${traceOf(seed)}`, { cause });
    }
  }
  if (RUNS >= USUAL_RUNS) expect(SITUATIONS.filter((situation) => (coverage.get(situation) ?? 0) < 3)).toEqual([]);
});
