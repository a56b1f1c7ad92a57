import { expect, it } from "vitest";
import { at, NOW, nodeView, podView } from "../../../test/support/snapshots.js";
import { followReboot } from "./reboot.js";

const claim = { step: "RunningTask", since: at(-100), bootId: "first", readyAt: at(-9000) };
const up = { bootId: "first" };
const down = { bootId: "first", notReadySince: at(-30) };
const back = { bootId: "second", readySince: at(-10), readyAt: at(-10) };

const ran = { startedAt: at(-50) };
const exited = { ...ran, end: { succeeded: true, exitCode: 0, at: at(-40) } };
const crashed = { ...ran, end: { succeeded: false, exitCode: 3, at: at(-40) } };
const killed = { ...ran, end: { succeeded: false, exitCode: 143, killed: true, at: at(-40) } };
const deleted = { ...ran, end: { ...killed.end, deleted: true } };
const noted = { ...claim, taskRan: true, ranOnBoot: "first" };
const lateByClock = { ...exited, startedAt: at(-5) };
const lostByReboot = { startedAt: at(-5), end: { ...killed.end, exitCode: 255, lost: true } };
const pulling = { ran: false, obstacle: { reason: "ImagePullBackOff" } };

const running = { result: { state: "Running", message: "as a plain task" } };
const succeeded = { result: { state: "Succeeded", exitCode: 0 } };
const failed = { result: { state: "Failed", reason: "TaskFailed" } };
const overdue = { result: { state: "Failed", reason: "DeadlineExceeded" } };

const REBOOTING = { result: { state: "Running", reason: "Rebooting" } };
const STORES_NEW_BOOT_ID = {
  result: { state: "Running" },
  actions: [{ type: "patchNode", change: { claim: { bootId: "second", since: NOW } } }],
};
const timedOut = (words) => ({ result: { reason: "RebootTimeout", message: expect.stringContaining(words) } });

function follow(node, pod, plain, timeoutSeconds = 600) {
  const facts = { node: nodeView("a", { claim, ...node }), children: pod ? [podView("a", pod)] : [], now: NOW };
  return followReboot(plain, timeoutSeconds, facts);
}

it.each([
  ["the task is not created yet", up, undefined, running, running],
  ["the task runs", up, ran, running, running],
  ["the task has failed by itself", up, crashed, failed, failed],
  ["the task has failed by itself, and the node rebooted", back, crashed, failed, failed],
  ["the task has exited 0", up, exited, succeeded, { ...REBOOTING, wakeAt: at(-40 + 601) }],
  ["the shutdown has killed the task", up, killed, failed, REBOOTING],
  ["the node went down under the task", down, ran, running, { ...REBOOTING, wakeAt: at(-30 + 601) }],
  ["someone deleted the pod", up, deleted, failed, failed],
  ["the task ran past its own deadline", up, killed, overdue, overdue],
  ["the run's deadline passed", up, killed, { ...overdue, aborted: true }, REBOOTING],
  ["the node is back after the task exited 0", back, exited, succeeded, succeeded],
  ["the node is back after it killed the task", back, killed, failed, { result: { state: "Succeeded" } }],
  ["the node is back, and the pod still shows as starting", back, { ran: false }, running, running],
  ["the Job has succeeded, and its pod lags", back, { ran: false }, succeeded, { result: { state: "Running" } }],
  ["the node rebooted before the task was created", back, undefined, running, STORES_NEW_BOOT_ID],
  ["the pod looks stuck, but its watch may lag", back, pulling, running, { ...running, wakeAt: at(20) }],
  ["the node rebooted during the image pull", { ...back, readySince: at(-30) }, pulling, running, STORES_NEW_BOOT_ID],
  [
    "the same, without ever showing as not Ready",
    { ...back, readyAt: at(-9000) },
    pulling,
    running,
    STORES_NEW_BOOT_ID,
  ],
  ["the kubelet evicted the task", up, { ...ran, end: { ...killed.end, evicted: true } }, failed, failed],
  [
    "the node's clock was fast, and the claim knows better",
    { ...back, claim: noted },
    lateByClock,
    succeeded,
    succeeded,
  ],
  ["the same, and the runtime lost the container", back, lostByReboot, failed, { result: { state: "Succeeded" } }],
  ["the same, and the pod's watch may lag", back, { startedAt: at(-5) }, running, { wakeAt: at(20) }],
  [
    "the task started after the reboot",
    { ...back, readySince: at(-30) },
    { startedAt: at(-5) },
    running,
    STORES_NEW_BOOT_ID,
  ],
  ["the task started and ended after the reboot", back, lateByClock, succeeded, STORES_NEW_BOOT_ID],
  [
    "the task started between two reboots",
    { ...back, bootId: "third", claim: { ...noted, ranOnBoot: "second" } },
    lateByClock,
    succeeded,
    succeeded,
  ],
])("when %s", (_case, node, pod, plain, expected) => {
  expect(follow(node, pod, plain)).toMatchObject(expected);
});

it.each([
  ["did not reboot", up],
  ["did not come back", down],
])("at the timeout, says that the node %s", (words, node) => {
  expect(follow(node, exited, succeeded, 20)).toMatchObject(timedOut(words));
});
