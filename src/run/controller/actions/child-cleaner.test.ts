import { expect, test } from "vitest";
import { podView } from "../../../../test/support/snapshots.js";
import { ChildCleaner } from "./child-cleaner.js";

test("a gate is lifted before finalizers are removed, when there is time for only one chore", async () => {
  const cleaner = new ChildCleaner({ send: async () => 1 });
  const [ended, gated] = [podView("a"), podView("b")];
  const chores = [
    { type: "removeFinalizer", child: ended },
    { type: "liftGate", child: gated },
  ];
  expect((await cleaner.clean(chores, {})).touched).toEqual([gated]);
});
