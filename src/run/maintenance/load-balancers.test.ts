import { expect, it } from "vitest";
import { at, NOW, nodeView } from "../../../test/support/snapshots.js";
import { awaitLoadBalancers } from "./load-balancers.js";

it.each([
  ["within the delay", 29, true, true, { result: { state: "Running" }, wakeAt: at(1) }],
  ["after the delay", 30, true, true, { result: { state: "Succeeded" } }],
  ["in a run that does not cordon", 30, false, false, { result: { state: "Succeeded" } }],
  ["once a person has uncordoned the node", 30, true, false, { result: { state: "Failed", reason: "Uncordoned" } }],
])("%s", (_case, waited, cordon, unschedulable, expected) => {
  const node = nodeView("a", { unschedulable, claim: { since: at(-waited), ownsCordon: cordon } });
  expect(awaitLoadBalancers({ delaySeconds: 30 }, { node, maintenance: { cordon }, now: NOW })).toMatchObject(expected);
});
