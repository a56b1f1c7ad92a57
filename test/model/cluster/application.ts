// The application that health checks watch. Each run has its own, so that a look at it tells which run looked.
import { SECOND } from "../../../src/time/instants.js";

export const appOf = (run) => `app-${run}`;

export const isHealthy = (deployment) => deployment.status.availableReplicas === deployment.spec.replicas;

export function createApp(run, { store }) {
  const metadata = { name: appOf(run), namespace: appOf(run) };
  store.create({ kind: "Deployment", run, metadata, spec: { replicas: 2 }, status: { availableReplicas: 2 } });
}

/** `healsAt` is the model's own, and the controller does not read it. */
export function breakApp(deployment, { store, dice, now }) {
  store.update(deployment, { status: { availableReplicas: 1 }, healsAt: now + dice.pick([2, 2, 7, 40]) * SECOND });
}

export function* applications({ store }) {
  for (const deployment of store.list("Deployment")) {
    if (isHealthy(deployment)) continue;
    yield { at: deployment.healsAt, act: () => store.update(deployment, { status: { availableReplicas: 2 } }) };
  }
}
