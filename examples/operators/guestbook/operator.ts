import { Deployment, defineController, defineOperator, defineResource, z } from "clusterjob/kit";

export const Guestbook = defineResource({
  group: "webapp.my.domain",
  version: "v1",
  kind: "Guestbook",
  spec: z.object({
    replicas: z.int32().min(0),
    image: z.string().regex(/^\S+$/).describe("An image that serves HTTP on port 80."),
    foo: z.string().optional().describe("Not used."),
  }),
  status: z.object({
    observedGeneration: z.int().optional(),
    replicas: z.int32().default(0).describe("How many pods are available."),
    serviceStatus: z.enum(["Pending", "Running"]).default("Pending"),
  }),
  rules: [{ rule: "self.metadata.name.size() <= 63", message: "the name becomes a label: use at most 63 characters" }],
  columns: [
    { name: "Available", type: "integer", jsonPath: ".status.replicas" },
    { name: "Status", type: "string", jsonPath: ".status.serviceStatus" },
  ],
});

/** During a rollout, the available pods may be those of an older spec. */
function isRolledOut({ metadata, spec, status }: Deployment): boolean {
  const counts = [status?.replicas, status?.updatedReplicas, status?.availableReplicas];
  return status?.observedGeneration === metadata?.generation && counts.every((count = 0) => count === spec?.replicas);
}

const controller = defineController({
  for: Guestbook,
  owns: [Deployment],
  async reconcile({ metadata, spec }, { apply }) {
    const labels = { app: metadata.name };
    const container = { name: "guestbook-container", image: spec.image, ports: [{ name: "http", containerPort: 80 }] };
    const deployment = await apply(Deployment, {
      metadata: { name: `${metadata.name}-deployment`, labels },
      spec: {
        replicas: spec.replicas,
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers: [container] } },
      },
    });
    return {
      status: {
        observedGeneration: metadata.generation,
        replicas: deployment.status?.availableReplicas ?? 0,
        serviceStatus: isRolledOut(deployment) ? "Running" : "Pending",
      },
    };
  },
});

export const operator = defineOperator({ name: "guestbook", controllers: [controller] });
