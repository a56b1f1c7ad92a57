import { expect, test } from "vitest";
import { z } from "zod";
import { ConfigMap, Node, Secret } from "../core/builtins.js";
import {
  defineController,
  defineOperator,
  defineResource,
  defineSource,
  defineVersion,
  defineWebhook,
  watch,
} from "../index.js";
import { installObjects } from "./objects.js";
import { clusterRightsNote } from "./roles.js";

const counts = z.object({ replicas: z.int() });
const scale = { spec: ".spec.replicas", status: ".status.replicas" };
const Widget = defineResource({ group: "a.test", version: "v1", kind: "Widget", spec: counts, status: counts, scale });
const operatorWith = (controller = {}, more = {}) =>
  defineOperator({
    name: "w",
    controllers: [defineController({ for: Widget, async reconcile() {}, ...controller })],
    ...more,
  });

/** The resources of each role, by its namespace and name. */
function rolesOf(operator, options) {
  const roles = installObjects(operator, options).filter(({ kind }) => kind.kind.endsWith("Role"));
  return Object.fromEntries(
    roles.map(({ object: { metadata, rules } }) => [
      `${metadata.namespace ?? ""}/${metadata.name}`,
      rules.flatMap(({ resources }) => resources),
    ]),
  );
}

test("with watched namespaces, only what lies outside them is granted outside them", () => {
  const watches = [defineSource(Node), defineSource(ConfigMap, { namespace: "shared" })];
  const operator = operatorWith({ watches: watches.map((source) => watch(source, () => [])) });
  const roles = rolesOf(operator, { watchNamespaces: ["a"] });
  expect(roles).toMatchObject({ "/w": ["nodes"], "shared/w-controller": ["configmaps"] });
  expect(roles["a/w-controller"]).toContain("widgets");
  expect(roles["a/w-controller"]).not.toContain("nodes");
  expect(clusterRightsNote(operator, ["a"]).join()).toMatch(/ClusterRole, only for nodes.*Role in shared/);
  expect(rolesOf(operatorWith(), { watchNamespaces: ["a"] })).not.toHaveProperty(["/w"]);
});

test("a webhook gets the rights that it asks for", () => {
  const webhooks = [defineWebhook(Widget, { validate() {}, permissions: [{ kind: Secret, verbs: ["get"] }] })];
  expect(rolesOf(operatorWith({}, { webhooks }))["/w"]).toContain("secrets");
});

test("people's roles cover the scale subresource", () => {
  const roles = rolesOf(operatorWith());
  for (const role of ["admin", "editor", "viewer"]) {
    expect(roles[`/w-${role}`]).toEqual(["widgets", "widgets/status", "widgets/scale"]);
  }
  expect(rolesOf(operatorWith({}, { name: "cluster" }))).not.toHaveProperty(["/cluster-admin"]);
});

test("the deployment hook changes a copy, and cannot rename it", () => {
  const deployment = ({ spec }) => {
    spec.template.metadata.labels.team = "a";
    spec.template.spec.nodeSelector.pool = "b";
  };
  const { spec } = installObjects(operatorWith({}, { deployment })).at(-1).object;
  expect(spec.template.metadata.labels.team).toBe("a");
  expect(spec.selector.matchLabels).not.toHaveProperty("team");
  expect(JSON.stringify(installObjects(operatorWith()))).not.toContain("pool");
  const renames = ({ metadata }) => Object.assign(metadata, { name: "other" });
  expect(() => installObjects(operatorWith({}, { deployment: renames }))).toThrow("must keep the name");
});

test("a toleration that the hook adds and install keeps is there once", () => {
  const deployment = ({ spec }) => spec.template.spec.tolerations.push({ key: "a" });
  const { spec } = installObjects(operatorWith({}, { deployment }), { tolerations: [{ key: "a" }] }).at(-1).object;
  expect(spec.template.spec.tolerations).toEqual([{ key: "a" }]);
});

test("the resources come from a controller for any version, and from the versions", () => {
  const same = ({ spec }) => ({ spec });
  const V2 = defineVersion(Widget, { version: "v2", spec: counts, status: counts, fromStored: same, toStored: same });
  const expected = { resources: [Widget], versions: [V2] };
  expect(operatorWith({ for: V2 }, { versions: [V2] })).toMatchObject(expected);
  expect(defineOperator({ name: "w", controllers: [], versions: [V2] })).toMatchObject(expected);
});
