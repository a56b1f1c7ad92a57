import { expect, it } from "vitest";
import { at, NOW, nodeView, rolloutOf } from "../../../test/support/snapshots.js";
import { holdsIn } from "./holds.js";

const withC = (more) => ({ nodes: [nodeView("a"), nodeView("b"), nodeView("c", more)] });
const polled = (more) => ({ findings: new Map([["waitForPods", { at: NOW, found: new Map(), ...more }]]) });
const onA = polled({ found: new Map([["a", "ns/backup"]]) });
const waitForPods = { matchLabels: { app: "backup" } };
const [GO, LIMIT, PODS, UNKNOWN] = ["go", "TooManyUnavailable", "WaitingForPods", "unknown"];

it.each([
  ["all nodes are in service", { maxUnavailable: 2 }, {}, [GO, GO, LIMIT]],
  ["a percentage rounds down", { maxUnavailable: "66%" }, {}, [GO, LIMIT, LIMIT]],
  ["a percentage would round to 0", { maxUnavailable: "1%" }, {}, [GO, LIMIT, LIMIT]],
  ["c is cordoned", { maxUnavailable: 1 }, withC({ unschedulable: true }), [LIMIT, LIMIT, GO]],
  ["c is not Ready", { maxUnavailable: 2 }, withC({ notReadySince: at(-1) }), [GO, LIMIT, GO]],
  ["c is at another run's check", { maxUnavailable: 1 }, withC({ claim: { step: "Checking" } }), [GO, LIMIT, LIMIT]],
  ["c is at another run's task", { maxUnavailable: 1 }, withC({ claim: { step: "RunningTask" } }), [LIMIT, LIMIT, GO]],
  ["another run is about to take c", { maxUnavailable: 1 }, { leaving: new Set("c") }, [LIMIT, LIMIT, GO]],
  ["the pods are not listed yet", { waitForPods }, {}, [UNKNOWN, UNKNOWN, UNKNOWN]],
  ["that list is old", { waitForPods }, polled({ at: at(-60) }), [UNKNOWN, UNKNOWN, UNKNOWN]],
  ["that list failed", { waitForPods }, polled({ error: "no" }), [PODS, PODS, PODS]],
  ["a has such a pod, and so uses no share", { waitForPods, maxUnavailable: 1 }, onA, [PODS, GO, LIMIT]],
  [
    "the limit is used up, whatever the pods",
    { waitForPods, maxUnavailable: 1 },
    withC({ unschedulable: true }),
    [LIMIT, LIMIT, UNKNOWN],
  ],
])("when %s", (_case, maintenance, facts, expected) => {
  const holdOf = holdsIn(rolloutOf({ spec: { maintenance: { cordon: true, ...maintenance } }, ...facts }));
  const holds = [..."abc"].map((node) => holdOf(node));
  expect(holds.map((hold) => (hold ? (hold.cause?.reason ?? UNKNOWN) : GO))).toEqual(expected);
});
