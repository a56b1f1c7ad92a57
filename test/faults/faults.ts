import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { latch } from "../support/cluster.js";
import { ALONE, proxiedControllers } from "./controllers.js";
import { isCreate, isWrite } from "./network.js";

// Each fault below moves the pace on by `steps`, asserts that it has hit, and leaves no controller behind.

/** One kill for each step: as some write is on its way to the API server, or after some time, whichever is first. */
export async function killControllers({ cluster, dice, pace, hits, expectInFlight }, steps) {
  const { proxy, start } = await proxiedControllers(cluster);
  let amidWrites = 0;
  for (let kill = 0; kill < steps; kill++) {
    let writesLeft = dice.between(1, 20);
    const patience = dice.between(50, 700);
    const hit = latch();
    const controller = await start(ALONE);
    const stopCounting = proxy.intercept(async (request) => {
      if (!isWrite(request) || --writesLeft !== 0) return;
      amidWrites++;
      hit.open();
      await controller.kill();
    });
    pace.step();
    await Promise.race([hit.opened, sleep(patience)]);
    stopCounting();
    await controller.kill();
    expect(controller.child.signalCode, controller.output.stderr).toBe("SIGKILL");
    expectInFlight();
    hits.onProcess("kill");
  }
  expect(amidWrites, "kills that cut off a write").toBeGreaterThan(0);
}

export async function freezeLeader({ cluster, pace, hits }, steps) {
  const flags = ["--leader-elect-lease-duration", "6"];
  const [first, second] = [await proxiedControllers(cluster), await proxiedControllers(cluster)];
  const writesOf = ({ proxy }) => proxy.requests.filter(isWrite);
  const leader = await first.start(flags);
  const standby = await second.start(flags, "waiting for the lease");
  // No process can take back a write that it has half sent, so the leader is frozen between writes.
  let written: number;
  do {
    written = writesOf(first).length;
    await sleep(300);
  } while (writesOf(first).length > written);
  leader.child.kill("SIGSTOP");
  hits.onProcess("frozen leader");
  // These tasks end in the leader's unread watches, and tempt it to start their successors.
  for (let step = 0; step < steps; step++) pace.step();
  expect(writesOf(second)).toEqual([]);
  await standby.logs("controller started");
  await expect.poll(() => writesOf(second).some(isCreate)).toBe(true);

  const beforeThaw = writesOf(first).length;
  leader.child.kill("SIGCONT");
  await expect.poll(() => leader.child.exitCode ?? 0).toBeGreaterThan(0);
  expect(writesOf(first).slice(beforeThaw)).toEqual([]);
  // It gives the lease up, for the next history.
  standby.child.kill("SIGTERM");
  expect((await standby.ended).code, standby.output.stderr).toBe(0);
}

/** Unlike the others, this leaves its controller running, which must get over the restart by itself. */
export async function restartApiServer({ cluster, pace, hits }, steps) {
  const { proxy, start } = await proxiedControllers(cluster);
  await start(ALONE);
  const podWatches = () =>
    proxy.requests.filter(({ watch, path, status }) => watch && status && path.endsWith("/pods"));
  await expect.poll(podWatches).not.toEqual([]);
  const before = podWatches().length;
  const writing = latch();
  proxy.intercept((request) => void (isWrite(request) && writing.open()));
  for (let step = 0; step < steps; step++) pace.step();
  await writing.opened;
  await cluster.sandbox.restartApiServer();
  hits.onProcess("API server restart");
  await expect.poll(() => podWatches().length).toBeGreaterThan(before);
}
