import { afterAll, beforeAll, expect, vi } from "vitest";

const FIRST_SEED = Number(process.env.MODEL_SEED ?? 1);
const SHARE = process.env.TESTS === "ci" ? 0.25 : 1;
export const runsOf = ({ usualRuns }) => Number(process.env.MODEL_RUNS ?? Math.max(20, usualRuns * SHARE));

/** The clock and chance come from this world while it lives. */
export const current = { world: undefined };

vi.mock("node:timers/promises", async (importOriginal) => ({
  ...(await importOriginal()),
  setTimeout: (milliseconds) => current.world.controller.network.sleep(milliseconds),
}));

// Assigned, since a spy would remember millions of calls.
const originals = { now: Date.now, monotonic: performance.now, random: Math.random };
beforeAll(() => {
  Date.now = () => current.world?.now ?? originals.now();
  performance.now = () => current.world?.monotonicTime() ?? originals.monotonic.call(performance);
  Math.random = () => current.world?.dice.fraction() ?? originals.random();
});
afterAll(() => {
  [Date.now, performance.now, Math.random] = [originals.now, originals.monotonic, originals.random];
});

/** Resolves with the error, if the history breaks a promise. */
async function live(newWorld, options) {
  try {
    current.world = newWorld(options);
    await current.world.live();
  } catch (error) {
    return error;
  } finally {
    current.world = undefined;
  }
}

/** Lives one history for each seed. Fails if one breaks a promise, or if one of the `situations` was rare. */
export async function explore({ situations, usualRuns }, newWorld) {
  const runs = runsOf({ usualRuns });
  const coverage = new Map();
  const failures = [];
  for (let seed = FIRST_SEED; seed < FIRST_SEED + runs; seed++) {
    const error = await live(newWorld, { seed, coverage });
    if (error) failures.push({ seed, error });
  }
  if (failures.length > 0) {
    const [{ seed, error }] = failures;
    const trace = [];
    const again = await live(newWorld, { seed, coverage, trace });
    expect(again?.message, "a seed fixes its history").toBe(error.message);
    const report = [
      `${failures.length} of ${runs} histories broke a promise.`,
      ...failures.slice(0, 20).map(({ seed, error }) => `Seed ${seed}: ${error.message.split("\n")[0]}`),
      `Repeat the first with MODEL_SEED=${seed} MODEL_RUNS=1. It ended like this:`,
      ...trace.slice(-300),
    ];
    throw new Error(report.join("\n"), { cause: error });
  }
  if (runs >= usualRuns) expect(situations.filter((situation) => (coverage.get(situation) ?? 0) < 3)).toEqual([]);
}
