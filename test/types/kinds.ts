// Compiled by src/kit/types.test.ts. Each @ts-expect-error fails it if the line below compiles.
import type {
  V1CustomResourceDefinitionVersion,
  V1JSONSchemaProps,
  V1LimitRangeItem,
  V1NetworkPolicy,
} from "@kubernetes/client-node";
import {
  type Client,
  defineController,
  defineKind,
  defineResource,
  defineVersion,
  defineWebhook,
  Service,
  type Wire,
  z,
} from "clusterjob/kit";

declare const client: Client;

const NetworkPolicy = defineKind<Wire<V1NetworkPolicy>>({
  group: "networking.k8s.io",
  version: "v1",
  kind: "NetworkPolicy",
});
client.create(NetworkPolicy, { spec: { podSelector: {}, ingress: [{ from: [{ podSelector: {} }] }] } });
// @ts-expect-error: the API server does not know the library's name
client.create(NetworkPolicy, { spec: { podSelector: {}, ingress: [{ _from: [] }] } });
({ type: "Container", default: { cpu: "1" } }) satisfies Wire<V1LimitRangeItem>;
({
  $ref: "a",
  $schema: "b",
  items: {},
  properties: { a: { enum: [1], "x-kubernetes-list-type": "map" } },
}) satisfies Wire<V1JSONSchemaProps>;
({ name: "v1", served: true, storage: true, schema: {} }) satisfies Wire<V1CustomResourceDefinitionVersion>;

const Issuer = defineKind<{ spec: { url: string } }>({ group: "example.com", version: "v1", kind: "Issuer" });
(await client.get(Issuer, { name: "a" })).spec.url satisfies string;
// @ts-expect-error: no such field
(await client.get(Issuer, { name: "a" })).spec.uri;
client.create(defineKind({ group: "example.com", version: "v1", kind: "Untyped" }), { spec: { any: 1 } });

const status = z.object({ ready: z.int() });
const spec = z.object({ size: z.int().default(1) });
const Pool = defineResource({ group: "example.com", version: "v1", kind: "Pool", spec, status });
const v2 = { version: "v2", spec: z.object({ replicas: z.int().default(1) }), status };
const PoolV2 = defineVersion(Pool, {
  ...v2,
  fromStored: ({ spec, status }) => ({ spec: { replicas: spec.size }, status }),
  toStored: ({ spec }) => ({ spec: { size: spec.replicas }, metadata: { annotations: { gone: undefined } } }),
});
defineVersion(Pool, {
  ...v2,
  // @ts-expect-error: that is the stored version's spec
  fromStored: ({ spec }) => ({ spec }),
  // @ts-expect-error: the status may be absent
  toStored: ({ status }) => ({ spec: { size: status.ready } }),
});
PoolV2.toStored({ metadata: {}, spec: {} }).spec.size satisfies number;
defineController({ for: PoolV2, reconcile: async ({ spec }) => ({ status: { ready: spec.replicas } }) });
// @ts-expect-error: a field of the other version
client.create(PoolV2, { metadata: {}, spec: { size: 1 } });

defineWebhook(Service, {
  // @ts-expect-error: with generateName, there is no name yet
  default: ({ metadata }) => void metadata.name.length,
  validate: ({ metadata }) => (metadata.name.length > 52 ? "the name is too long" : undefined),
});
