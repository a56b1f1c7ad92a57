// Finds and stops the controller's Deployment.

import type { Client } from "../client/client.js";
import { Deployment, Pod } from "../core/builtins.js";
import { UserError } from "../core/errors.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { nameOf, waitUntil } from "./steps.js";
import { NAME_LABEL, namespaceOf } from "./workload.js";

export function listDeployments(client: Client, { name }: Operator, { allowStale = false } = {}) {
  return client.list(Deployment, {
    allowStale,
    fieldSelector: `metadata.name=${name}`,
    labelSelector: `${NAME_LABEL}=${name}`,
  });
}

/** The namespace of the controller's Deployment, or the default one if there is none or the user may not look. */
export async function installedNamespace(client: Client, operator: Operator): Promise<string> {
  const [deployment] = await listDeployments(client, operator).catch(() => []);
  return deployment?.metadata.namespace ?? namespaceOf(operator);
}

/**
 * Throws if the controller was installed by Helm or in another namespace. A second copy would share its roles but not
 * its Lease, so both would act at once.
 */
export async function findOwnDeployment(client: Client, operator: Operator): Promise<Deployment | undefined> {
  const namespace = namespaceOf(operator);
  const deployments = await listDeployments(client, operator);
  for (const { metadata } of deployments) {
    const release = metadata.annotations?.["meta.helm.sh/release-name"];
    if (release) {
      throw new UserError(
        `The Helm release ${release} in the namespace ${metadata.namespace} runs the controller.\n` +
          "Use `helm upgrade`, or run `helm uninstall` and then this command again.",
      );
    }
    if (metadata.namespace !== namespace) {
      throw new UserError(
        `The controller is installed in the namespace ${metadata.namespace}, not ${namespace}.\n` +
          "Upgrade it in the way it was installed, or delete its Deployment and run this command again.",
      );
    }
  }
  return deployments[0];
}

/** Scales the Deployment to 0, and resolves once none of its pods can run any more. `install` undoes it. */
export async function stopPods(client: Client, operator: Operator): Promise<void> {
  const ref = { name: operator.name, namespace: namespaceOf(operator) };
  const { spec } = await client.patch(Deployment, ref, { spec: { replicas: 0 } }, { fieldManager: operator.name });
  const live = {
    namespace: ref.namespace,
    labelSelector: Object.entries(spec?.selector.matchLabels ?? {})
      .map((label) => label.join("="))
      .join(),
    fieldSelector: "status.phase!=Failed,status.phase!=Succeeded",
  };
  const name = nameOf({ kind: Deployment, object: { metadata: ref } });
  await waitUntil(name, "without pods", async () => (await client.list(Pod, live)).length === 0);
}
