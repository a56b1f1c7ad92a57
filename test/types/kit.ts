// Compiled by src/kit/types.test.ts. Each @ts-expect-error fails it if the line below compiles.
import { type Client, ConfigMap, Deployment, defineController, defineResource, z } from "clusterjob/kit";

const Widget = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Widget",
  spec: z.object({ size: z.int().default(1), colour: z.enum(["red", "blue"]), note: z.string().optional() }),
  status: z.object({
    phase: z.enum(["Pending", "Running"]),
    ready: z.int().optional(),
    pods: z.array(z.string()).optional(),
  }),
});

defineController({
  for: Widget,
  owns: [Deployment, ConfigMap],
  async reconcile({ metadata, spec }, { apply, child, writeStatus }) {
    spec.size satisfies number;
    metadata.name satisfies string;
    // @ts-expect-error: no such field
    spec.sise;
    // @ts-expect-error: it may be absent
    spec.note satisfies string;
    // @ts-expect-error: not one of the enum
    spec.colour satisfies "green";
    // @ts-expect-error: a Deployment's replicas are a number
    await apply(Deployment, { metadata, spec: { replicas: "2", selector: {}, template: {} } });
    // @ts-expect-error: a ConfigMap has no spec
    await apply(ConfigMap, { metadata, spec: {} });
    // @ts-expect-error: the child may be absent
    (await child(ConfigMap, "name")).data;
    // @ts-expect-error: no such field
    await writeStatus({ phase: "Running", redy: 1 });
    const deployment = await apply(Deployment, { metadata, spec: { selector: {}, template: {} } });
    if (!deployment.status) return;
    return { status: { phase: "Running", ready: deployment.status.readyReplicas, pods: ["a"] } };
  },
});

defineController({ for: Widget, async reconcile() {} });
// @ts-expect-error: not one of the enum
defineController({ for: Widget, reconcile: async () => ({ status: { phase: "Done" } }) });
// @ts-expect-error: a required field is missing
defineController({ for: Widget, reconcile: async () => ({ status: { ready: 1 } }) });
// @ts-expect-error: a field of the wrong type
defineController({ for: Widget, reconcile: async () => ({ status: { phase: "Running", ready: "1" } }) });
// @ts-expect-error: a field that the status does not have
defineController({ for: Widget, reconcile: async () => ({ status: { phase: "Running", redy: 1 } }) });
// @ts-expect-error: the status is not wrapped
defineController({ for: Widget, reconcile: async () => ({ phase: "Running" }) });

export async function create(client: Client): Promise<number> {
  // @ts-expect-error: a required field is missing
  await client.create(Widget, { metadata: { name: "a" }, spec: {} });
  // @ts-expect-error: no such field
  await client.create(Widget, { metadata: { name: "a" }, spec: { colour: "red", sise: 2 } });
  return (await client.create(Widget, { metadata: { name: "a" }, spec: { colour: "red" } })).spec.size;
}
