import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { latch } from "../support/cluster.js";
import { ALONE, proxiedControllers } from "./controllers.js";

const isWrite = ({ method, path }) =>
  method !== "GET" && /\/(nodesetups|clusterjobs|clusterjobrecords|jobs|pods|nodes)(\/|$)/.test(path);
const creates = (plural) => (request) => request.method === "POST" && request.path.endsWith(`/${plural}`);
const isCreate = (request) => creates("jobs")(request) || creates("pods")(request);
const isStatusWrite = (request) => isWrite(request) && request.path.endsWith("/status");
const writesStatusOf = (plural) => (request) => isStatusWrite(request) && request.path.includes(`/${plural}/`);
const isNodePatch = ({ method, path }) => method === "PATCH" && path.includes("/nodes/");
const isRecordWrite = (request) => isWrite(request) && request.path.includes("/clusterjobrecords");
const isEviction = creates("eviction");

const NETWORK_FAULTS = [
  { name: "lost reply to a Job's create", fault: "drop-reply", match: creates("jobs") },
  { name: "lost reply to a pod's create", fault: "drop-reply", match: creates("pods") },
  { name: "lost reply to a run's create", fault: "drop-reply", match: creates("clusterjobs") },
  { name: "lost reply to a NodeSetup's status write", fault: "drop-reply", match: writesStatusOf("nodesetups") },
  { name: "lost reply to a run's status write", fault: "drop-reply", match: writesStatusOf("clusterjobs") },
  { name: "lost reply to a record's write", fault: "drop-reply", match: isRecordWrite },
  { name: "lost reply to a node patch", fault: "drop-reply", match: isNodePatch },
  { name: "lost reply to an eviction", fault: "drop-reply", match: isEviction },
  ...[429, 500].flatMap((fault) => [
    { name: `${fault} to a create`, fault, match: isCreate },
    { name: `${fault} to a status write`, fault, match: isStatusWrite },
    { name: `${fault} to a record's write`, fault, match: isRecordWrite },
    { name: `${fault} to a node patch`, fault, match: isNodePatch },
    { name: `${fault} to an eviction`, fault, match: isEviction },
    { name: `${fault} to anything`, fault, match: ({ watch }) => !watch },
  ]),
];

// Each fault below moves the pace on by `steps`, asserts that it has hit, and leaves no controller behind.

/** One kill for each step: as some write is on its way to the API server, or after some time, whichever is first. */
export async function killControllers({ cluster, dice, pace, expectInFlight }, steps) {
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
    await expectInFlight();
  }
  expect(amidWrites, "kills that cut off a write").toBeGreaterThan(0);
}

export async function spoilRequests({ cluster, dice, pace }, steps) {
  const { proxy, start } = await proxiedControllers(cluster);
  const controller = await start(ALONE);
  const faults = NETWORK_FAULTS.map((fault) => ({ ...fault, requests: [] }));
  // A lost reply counts only if the API server carried the write out.
  const hasHit = ({ fault, requests }) => requests.some(({ status }) => fault !== "drop-reply" || status < 300);
  proxy.intercept((request) => {
    const fitting = faults.filter(({ match }) => match(request));
    const chosen = fitting.find((fault) => !hasHit(fault)) ?? dice.maybe(0.2, ...fitting);
    chosen?.requests.push(request);
    return chosen?.fault;
  });
  for (let step = 0; step < steps; step++) {
    pace.step();
    await sleep(dice.between(200, 600));
  }
  await expect.poll(() => faults.filter((fault) => !hasHit(fault)).map(({ name }) => name)).toEqual([]);
  expect((await controller.kill()).code, controller.output.stderr).toBeNull();
}

export async function freezeLeader({ cluster, pace }, steps) {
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
export async function restartApiServer({ cluster, pace }, steps) {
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
  await expect.poll(() => podWatches().length).toBeGreaterThan(before);
}
