import { Deployment, defineController, defineOperator, Service, type servicePort, type z } from "clusterjob/kit";
import { SuperService } from "./resource.js";

/** The container ports that the Service targets. Several Service ports may share one container port. */
function containerPortsOf(ports: z.output<typeof servicePort>[]) {
  const byAddress = new Map<string, { name?: string; containerPort: number; protocol: string }>();
  for (const { port, targetPort = port, protocol } of ports) {
    const containerPort = typeof targetPort === "number" ? targetPort : port;
    const address = `${containerPort}/${protocol}`;
    const name = typeof targetPort === "string" ? targetPort : byAddress.get(address)?.name;
    byAddress.set(address, { name, containerPort, protocol });
  }
  return [...byAddress.values()];
}

const controller = defineController({
  for: SuperService,
  owns: [Deployment, Service],
  async reconcile({ metadata: { name, generation = 1 }, spec, status }, { apply, deleteChild }) {
    const { size, image, envs = [], ports = [] } = spec;
    // With `app` alone, the Service would also select the pods of anything else of this name.
    const labels = { app: name, "app.kubernetes.io/managed-by": "superservice" };
    const container = { name, image, env: envs, ports: containerPortsOf(ports) };
    const deployment = await apply(Deployment, {
      metadata: { name, labels },
      spec: {
        replicas: size,
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers: [container] } },
      },
    });

    if (ports.length > 0) {
      // Only a field that is set here is restored after a hand edit.
      const targeted = ports.map((port) => ({ targetPort: port.port, ...port }));
      await apply(Service, {
        metadata: { name, labels },
        spec: { type: "NodePort", selector: labels, ports: targeted },
      });
    } else {
      await deleteChild(Service, name);
    }

    // Tools compare observedGeneration with this object's generation, not the Deployment's.
    const current = deployment.status?.observedGeneration === deployment.metadata.generation;
    const observedGeneration = current ? generation : status?.observedGeneration;
    return { status: { ...deployment.status, observedGeneration, count: generation - 1 } };
  },
});

export const operator = defineOperator({ name: "superservice", controllers: [controller] });
