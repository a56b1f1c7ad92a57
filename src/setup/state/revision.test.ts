import { expect, test } from "vitest";
import { revisionOf } from "./revision.js";

const container = { name: "task", image: "busybox:1.36", command: ["sh", "-c", "echo grüße"] };
const templateOf = (pod) => ({ spec: { backoffLimit: 0, template: { spec: pod } } });
const jobTemplate = templateOf({ hostPID: true, containers: [container] });

// Do not update these values. If they change, an upgrade of the operator runs every NodeSetup again on every node.
test("a template's revision is the same in every release", () => {
  const tolerating = templateOf({ containers: [container], tolerations: [{ operator: "Exists" }] });
  expect(revisionOf({ jobTemplate })).toBe("c377ac3f35");
  expect(revisionOf({ jobTemplate, rerun: "2" })).toBe("98381e4793");
  expect(revisionOf({ jobTemplate: tolerating })).toBe("5d00d8f1ff");
});

test("the order of keys, an empty rerun and an empty list of tolerations make no new revision", () => {
  const same = templateOf({ tolerations: [], containers: [container], hostPID: true });
  expect(revisionOf({ jobTemplate: same, rerun: "" })).toBe(revisionOf({ jobTemplate }));
});
