import { expect, it } from "vitest";
import { at, NOW, nodeView, podView } from "../../../test/support/snapshots.js";
import { followDeletedNode, followReregisteredNode } from "./reregister.js";

const note = { node: "a", uid: "uid-a", bootId: "first" };
const factsOf = ({ pod, ...more }) => ({
  task: { owner: { name: "run", uid: "run-uid" }, attempt: 1 },
  maintenance: { cordon: true, awaitReboot: { timeoutSeconds: 600, nodeMayReregister: true } },
  rebootNote: note,
  children: [podView("a", { seenAt: at(-600), ...pod })],
  now: NOW,
  ...more,
});
const newNode = (more = {}) => nodeView("a", { uid: "new", bootId: "second", ...more });
const exited = { end: { succeeded: true, exitCode: 0 } };
const REBOOTING = { state: "Running", reason: "Rebooting" };
const timedOut = (words) => ({ reason: "RebootTimeout", message: expect.stringContaining(words) });

it.each([
  ["the task never ran", { pod: { ran: false } }],
  ["the task has not run, and a new Node could run it", { pod: { ran: false, seenAt: NOW }, node: newNode() }],
  ["the task failed by itself", { pod: { end: { succeeded: false, exitCode: 3 } } }],
  ["the Node is still the same", { node: nodeView("a") }],
])("no Node is expected back if %s", (_case, facts) => {
  expect(followDeletedNode(factsOf(facts))).toBeUndefined();
});

it.each([
  ["is away", { pod: exited }, { result: REBOOTING, rebootNote: { until: at(601) }, actions: [] }],
  ["is away, and the pod's watch may lag", { pod: { ran: false, seenAt: NOW } }, { rebootNote: note }],
  ["is away too long", { rebootNote: { ...note, until: NOW } }, { result: timedOut("did not come back") }],
  ["is back, and the old pod could run again", { node: newNode() }, { actions: [{ type: "delete" }] }],
  ["is back under another run's claim", { pod: exited, node: newNode({ claim: {} }) }, { actions: [] }],
  [
    "is back",
    { pod: exited, node: newNode() },
    { actions: [{ change: { unschedulable: true, claim: { bootId: "first", taskRan: true, reregistered: true } } }] },
  ],
])("when the deleted Node %s", (_case, facts, expected) => {
  expect(followDeletedNode(factsOf(facts))).toMatchObject(expected);
});

it.each([
  ["a new boot ID", {}, 1, { state: "Succeeded" }],
  ["no network", { networkUnavailable: true }, 1, REBOOTING],
  ["the old boot ID", { bootId: "first" }, 1, REBOOTING],
  ["the old boot ID at the timeout", { bootId: "first" }, 0, timedOut("did not reboot")],
])("the new Node has %s", (_case, more, secondsLeft, result) => {
  const node = newNode({ claim: { bootId: "first", rebootBy: at(secondsLeft) }, ...more });
  expect(followReregisteredNode(factsOf({ pod: exited, node })).result).toMatchObject(result);
});
