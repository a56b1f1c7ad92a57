// A node dates its pods and its conditions by its own clock. No timeout and no result may depend on that clock.

import { setTimeout as sleep } from "node:timers/promises";
import { describe, it, vi } from "vitest";
import { CLAIM_ANNOTATION } from "../../../src/api/names.js";
import { EXECUTORS, latch, useCluster } from "../../support/cluster.js";
import { FREE, maintainedFleet } from "../../support/maintained-fleet.js";

const cluster = useCluster();

const TEN_MINUTES = 600_000;
const FAST = { a: { clockOffsetMs: TEN_MINUTES } };
const SLOW = { a: { clockOffsetMs: -TEN_MINUTES } };

// A slow clock shows only when a wait begins later than the timeout after the pod's creation.
const TIMEOUT_SECONDS = 10;
const outlastTimeout = () => sleep((TIMEOUT_SECONDS + 2) * 1000);

const withInitContainer = { pod: { initContainers: [{ name: "setup", image: "busybox:1.36" }] } };
const PULL_ERROR = { reason: "ErrImagePull", message: "the registry is busy" };

const showsOrEnds =
  (reason) =>
  ({ nodes, completionTime }) =>
    nodes.a?.reason === reason || completionTime;

// The Job controller does the back-off and the TTL of a Job, so only the Pod executor has ours.
describe.concurrent.each([
  { clock: "fast", nodes: FAST },
  { clock: "slow", nodes: SLOW },
])("under the Pod executor, a $clock clock", ({ nodes }) => {
  const fleetOf = cluster.fleetsUnder("Pod");
  const afterAWhile = (exitCode) => sleep(5000, { exitCode });

  it("does not change the template's TTL", async ({ expect }) => {
    const fleet = await fleetOf(nodes);
    fleet.script(() => afterAWhile(0));
    const run = await fleet.submit({}, { job: { ttlSecondsAfterFinished: 30 } });
    await run.ended();
    await expect.poll(run.children, { interval: 500 }).toEqual([]);

    // Kubernetes stores times in whole seconds.
    expect(Date.now()).toBeGreaterThanOrEqual(fleet.executions()[0].endedAt + 29_000);
  });

  it("does not change the back-off", async ({ expect }) => {
    const fleet = await fleetOf(nodes);
    fleet.script(() => (fleet.started().length === 1 ? afterAWhile(3) : undefined));
    const run = await fleet.submit({}, { job: { backoffLimit: 1 } });

    expect((await run.ended()).phase).toBe("Completed");
    const [first, second] = fleet.executions();
    expect(second.startedAt).toBeGreaterThanOrEqual(first.endedAt + 9000);
  });
});

describe.concurrent.each(EXECUTORS)("under the %s executor", (executor) => {
  const fleetOf = cluster.fleetsUnder(executor);

  describe("a slow clock does not shorten", () => {
    it("the start timeout", async ({ expect }) => {
      const fleet = await fleetOf(SLOW);
      fleet.scriptContainer("setup", () => outlastTimeout().then(() => ({ exitCode: 0 })));
      fleet.scriptStart(() => PULL_ERROR);
      const run = await fleet.submit({}, withInitContainer);
      await run.until(showsOrEnds(PULL_ERROR.reason));
      await run.edit({ startTimeoutSeconds: TIMEOUT_SECONDS });
      expect((await run.until(() => true)).states).toEqual({ a: "Running" });
      fleet.scriptStart(() => undefined);

      expect((await run.ended()).phase).toBe("Completed");
    });

    it("the unreachable timeout", async ({ expect }) => {
      const fleet = await fleetOf(SLOW);
      const finish = fleet.hold();
      const run = await fleet.submit({ unreachableTimeoutSeconds: TIMEOUT_SECONDS });
      await expect.poll(fleet.started).toEqual(["a"]);
      await outlastTimeout();
      await fleet.setReady("a", false);
      expect((await run.until(showsOrEnds("NodeNotReady"))).states).toEqual({ a: "Running" });
      await fleet.setReady("a", true);
      finish("a");

      expect((await run.ended()).phase).toBe("Completed");
    });

    it("the reboot timeout", async ({ expect }) => {
      const fleet = await maintainedFleet(cluster, SLOW, executor);
      fleet.onTask(outlastTimeout);
      const run = await fleet.maintain({ cordon: true, awaitReboot: { timeoutSeconds: TIMEOUT_SECONDS } });
      expect((await run.until(showsOrEnds("Rebooting"))).nodes.a.reason).toBe("Rebooting");
      await fleet.reboot("a");

      expect((await run.ended()).phase).toBe("Completed");
    });
  });

  describe("a fast clock does not put off", () => {
    it("the start timeout", async ({ expect }) => {
      const fleet = await fleetOf(FAST);
      fleet.scriptStart(() => PULL_ERROR);
      const run = await fleet.submit({}, withInitContainer);
      await run.until(showsOrEnds(PULL_ERROR.reason));
      await run.edit({ startTimeoutSeconds: 2 });

      expect((await run.ended()).nodes.a).toMatchObject({ state: "Failed", reason: "StartTimeout" });
    });

    it("the unreachable timeout", async ({ expect }) => {
      const fleet = await fleetOf(FAST);
      fleet.hold();
      const run = await fleet.submit({ unreachableTimeoutSeconds: 2 });
      await expect.poll(fleet.started).toEqual(["a"]);
      await run.until(({ states }) => states.a === "Running");
      await fleet.setReady("a", false);

      expect((await run.ended()).nodes.a).toMatchObject({ state: "Failed", reason: "NodeNotReady" });
    });

    it.for([
      { node: "never reboots", task: () => undefined },
      { node: "never comes back", task: (fleet) => fleet.reboot("a", latch().opened) },
    ])("the reboot timeout of a node that $node", async ({ task }, { expect }) => {
      const fleet = await maintainedFleet(cluster, FAST, executor);
      fleet.onTask(() => task(fleet));
      const run = await fleet.maintain({ cordon: true, awaitReboot: { timeoutSeconds: 2 } });

      expect((await run.ended()).nodes.a).toMatchObject({ state: "Failed", reason: "RebootTimeout" });
    });
  });

  it("a fast clock does not turn a failure into a missed deadline", async ({ expect }) => {
    const fleet = await fleetOf(FAST);
    fleet.script(() => ({ exitCode: 3 }));
    const run = await fleet.submit({}, { job: { activeDeadlineSeconds: 300 } });

    expect((await run.ended()).nodes.a).toMatchObject({ reason: "TaskFailed", exitCode: 3 });
  });

  it.for([
    { before: 10, after: 0 },
    { before: 600, after: -600 },
    { before: -600, after: 600 },
  ])("a reboot counts if the clock is $before s ahead before it, and $after s after", async (ahead, { expect }) => {
    const fleet = await maintainedFleet(cluster, { a: { clockOffsetMs: ahead.before * 1000 } }, executor);
    fleet.onTask(async () => {
      // A documented limit: if the clock goes back, the controller must have seen the task start.
      const hasNotedStart = async () =>
        (await fleet.node("a")).metadata.annotations[CLAIM_ANNOTATION].includes(`"taskRan":true`);
      await vi.waitUntil(hasNotedStart, { timeout: 60_000, interval: 100 });
      fleet.setClockOffset("a", ahead.after * 1000);
      return fleet.reboot("a");
    });
    const run = await fleet.maintain({ cordon: true, awaitReboot: { timeoutSeconds: 20 } });

    expect((await run.ended()).nodes.a).toMatchObject({ state: "Succeeded" });
    await expect.poll(() => fleet.marks("a")).toEqual(FREE);
    expect(fleet.started()).toEqual(["a"]);
  });
});
