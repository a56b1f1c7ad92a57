// New nodes run at once, and lose their startup taint when they have succeeded.

import { describe, it } from "vitest";
import { latch, useCluster } from "../support/cluster.js";
import { setupFleet, TAINT, tainted } from "../support/setup.js";

const cluster = useCluster();

describe.concurrent("a node that joins", () => {
  it("runs the task once, and keeps its taint until the task has succeeded", async ({ expect }) => {
    const fleet = await setupFleet(cluster, 2);
    const setup = await fleet.setUp("v1", { startupTaint: TAINT });
    const { revision } = await setup.rests("UpToDate", { upToDate: 2 });
    const task = latch();
    fleet.onTask(() => task.opened);
    await fleet.add({ c: tainted() });
    await expect.poll(() => fleet.ranOn("c")).toEqual(["v1"]);
    await setup.until(({ nodeCounts }) => nodeCounts.running === 1);
    expect([await fleet.taintsOn("c"), await setup.labelOn("c")]).toEqual([[TAINT], undefined]);
    task.open();

    expect(await setup.rests("UpToDate", { upToDate: 3 })).toMatchObject({ revision, stableRevision: revision });
    expect([await fleet.taintsOn("c"), await setup.labelOn("c")]).toEqual([[], revision]);
    expect(fleet.started()).toEqual(["a", "b", "c"]);
  });
});
