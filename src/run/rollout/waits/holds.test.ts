import { describe, expect, it } from "vitest";
import { at, NOW, nodeView, podView, rolloutOf, snapshotOf } from "../../../../test/support/snapshots.js";
import { decide } from "../decide.js";
import { holdsIn, nodeTakenOutBy } from "./holds.js";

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
  [
    "c is cordoned, and another run is about to take a",
    { maxUnavailable: 1 },
    { ...withC({ unschedulable: true }), leaving: new Set("a") },
    [LIMIT, LIMIT, GO],
  ],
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

describe("a node whose check has said go on", () => {
  const claim = { runUid: "run-uid", attempt: 1, step: "Checking", since: at(-60) };
  function decideWith(spec) {
    const maintenance = { cordon: true, check: { command: ["check"] }, maxUnavailable: 1 };
    const { actions, status } = decide(
      snapshotOf({
        spec: { maintenance, ...spec },
        groups: "a",
        states: "r",
        progress: { begunGroups: 1 },
        nodes: [nodeView("a", { claim })],
        children: [podView("a", { role: "check", end: { succeeded: true, exitCode: 0, at: at(-50) } })],
      }),
    );
    return [actions.some(nodeTakenOutBy), status.results[0].reason];
  }

  it.each([
    ["is taken out", {}, [true, "Checking"]],
    ["waits while the run is suspended", { suspend: true }, [false, "Paused"]],
    ["waits for a window", { windows: [{ start: "01:00", end: "02:00" }] }, [false, "Paused"]],
    ["can still be skipped", { skipNodes: ["a"] }, [false, "SkippedByUser"]],
  ])("%s", (_case, spec, expected) => expect(decideWith(spec)).toEqual(expected));
});
