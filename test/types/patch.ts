// Compiled by src/kit/types.test.ts. Each @ts-expect-error fails it if the line below compiles.
import { type Client, ConfigMap, Deployment, defineResource, type Kind, type KubeObject, Pod, z } from "clusterjob/kit";

const Widget = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Widget",
  spec: z.object({ size: z.int(), colour: z.enum(["red", "blue"]), extra: z.unknown() }),
  status: z.object({ ready: z.int() }),
});
declare const client: Client;
const ref = { name: "a" };

// @ts-expect-error: no such field
client.patch(Widget, ref, { spce: { size: 1 } });
// @ts-expect-error: no such field, beside one that exists
client.patch(Widget, ref, { spec: { size: 1, color: "red" } });
// @ts-expect-error: no such field in metadata
client.patch(Widget, ref, { metadata: { lables: { a: "b" } } });
// @ts-expect-error: no such field in a list's item
client.patch(Pod, ref, { spec: { containers: [{ name: "a", imgae: "b" }] } }, { type: "strategic" });
// @ts-expect-error: not one of the enum
client.patch(Widget, ref, { spec: { colour: "rde" } });
// @ts-expect-error: a field of the wrong type
client.patch(Deployment, ref, { spec: { replicas: "2" } });
// @ts-expect-error: no such field in status
client.patch(Widget, ref, { status: { redy: 1 } }, { subresource: "status" });

// Projects have been written with each of these.
(await client.patch(Widget, ref, { spec: { size: 2, extra: { any: ["thing"] } } })).spec.size satisfies number;
client.patch(ConfigMap, ref, { data: { gone: null }, metadata: { finalizers: null } });
client.patch(Widget, ref, [{ op: "replace", path: "/spec/size", value: 1 }], { type: "json" });
client.patch(Widget, ref, { spec: { replicas: 2 } }, { subresource: "scale" });
client.patch(Pod, ref, { spec: { containers: [{ name: "a", $patch: "delete" }] } }, { type: "strategic" });
client.patch(Pod, ref, { metadata: { "$deleteFromPrimitiveList/finalizers": ["a"] } }, { type: "strategic" });
client.patch(Pod, ref, { status: { startTime: new Date() } }, { subresource: "status" });
client.patch<Pod>(Pod, ref, [{ op: "remove", path: "/metadata/labels" }], { type: "json" });

export function loosely(anything: unknown, object: object, fields: Record<string, unknown>, text: string, kind: Kind) {
  client.patch(Widget, ref, anything);
  client.patch(Widget, ref, object);
  client.patch(Widget, ref, fields);
  client.patch(Widget, ref, JSON.parse(text));
  client.patch(Widget, ref, { spec: anything, status: object, metadata: { labels: fields } });
  client.patch(Widget, ref, { spec: { [text]: 1 } });
  client.patch(Widget, ref, { spec: { colour: text } });
  client.patch(Widget, ref, text ? { spec: { colour: text } } : { status: { ready: 1 } });
  client.patch(kind, ref, { spec: { size: 1 } });
  const widened = { spec: { colour: "red" } };
  client.patch(Widget, ref, widened);
}

export function generically<T extends KubeObject, P, O extends object>(kind: Kind<T>, patch: P, object: O) {
  client.patch(kind, ref, { metadata: { labels: { a: null } } });
  client.patch(kind, ref, { spec: { suspend: true } });
  client.patch(kind, ref, patch);
  client.patch(Widget, ref, patch);
  client.patch(Widget, ref, object);
  client.patch(Widget, ref, { spec: object });
  client.patch(kind, ref, { spec: patch });
}
