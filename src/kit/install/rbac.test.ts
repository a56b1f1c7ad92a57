import { expect, test } from "vitest";
import { defineSource } from "../cache/source.js";
import { ConfigMap, Deployment, Job, Node, Pod, Secret } from "../core/builtins.js";
import { defineController, watch } from "../runtime/definitions/controller.js";
import { references } from "../runtime/definitions/references.js";
import { rulesFor } from "./rbac.js";

const reconcile = async () => undefined;
const linesOf = (controllers) =>
  rulesFor(controllers).map(({ apiGroups, resources, verbs }) => `${apiGroups}:${resources} ${verbs}`);

test("rules follow from for, owns, watches and permissions", () => {
  const controller = defineController({
    for: Deployment,
    owns: [Job],
    watches: [watch(defineSource(Node, {}), () => []), watch(defineSource(Pod, {}), () => [])],
    permissions: [
      { kind: Pod, verbs: ["patch", "list"] },
      { kind: Pod, subresource: "eviction", verbs: ["create"] },
    ],
    reconcile,
  });
  expect(linesOf([controller])).toEqual([
    ":events create,patch",
    ":nodes list,watch",
    ":pods list,patch,watch",
    ":pods/eviction create",
    "apps:deployments get,list,patch,watch",
    "apps:deployments/finalizers update",
    "apps:deployments/status update",
    "batch:jobs create,delete,get,list,patch,watch",
  ]);
});

test("a reference gives the right to read, and no other", () => {
  const controller = defineController({ for: Deployment, watches: [references(Secret, () => "a")], reconcile });
  expect(linesOf([controller])).toContain(":secrets get,list,watch");
});

test("the order of controllers does not matter", () => {
  const a = defineController({ for: Deployment, owns: [Job], reconcile });
  const b = defineController({ for: Job, owns: [ConfigMap], reconcile });
  expect(linesOf([a, b])).toEqual(linesOf([b, a]));
});
