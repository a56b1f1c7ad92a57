// What a cluster and a user must have before a command can run the controller.

import { ClusterJob } from "../../api/cluster-job.js";
import { ClusterJobRecord } from "../../api/cluster-job-record.js";
import { NodeSetup } from "../../api/node-setup.js";
import { sanitizeForTerminal, sanitizeLine } from "../../kit/commands/sanitize.js";
import { ClusterRole, CustomResourceDefinition, Lease } from "../../kit/core/builtins.js";
import {
  apiVersionOf,
  type Client,
  type Controller,
  Deployment,
  Namespace,
  Node,
  Pod,
  UserError,
} from "../../kit/index.js";
import { installMissingCrds } from "../../kit/install/install.js";
import { installObjects } from "../../kit/install/objects.js";
import { permissionsOf } from "../../kit/install/rbac.js";
import { crdNameOf, crdOf } from "../../kit/schema/crd.js";
import { schemaNumberOf } from "../../kit/schema/schema-number.js";
import { operator } from "../../operator.js";
import { WORKLOAD_KINDS } from "../../run/controller/actions/poller.js";
import { clusterJobController } from "../../run/controller/controller.js";
import type { RunManifest } from "../input/manifest.js";
import { ignoreUnavailable } from "../lookup/errors.js";
import { missingRights, type Right } from "../lookup/rights.js";
import { table } from "../view/layout.js";
import { findOperator, type Presence } from "./presence.js";
import { controllersFor, namespaceOf, type Scope } from "./scope.js";

/** The kinds that the controller of a run writes. */
export const RUN_KINDS = [ClusterJob, ClusterJobRecord];

/** Without the right to list workloads, which only some health checks need. */
function controllerRights(controllers: Controller[], namespace: string | undefined): Right[] {
  return [...controllers.flatMap(permissionsOf), { kind: Pod, subresource: "log", verbs: ["get"] }]
    .filter(({ kind }) => !WORKLOAD_KINDS.some((workload) => workload === kind))
    .map((permission) => ({ ...permission, namespace }));
}

function healthRights({ metadata, spec }: RunManifest | ClusterJob): Right[] {
  return (spec.healthChecks ?? []).flatMap(({ workloads }) => {
    const namespace = workloads?.namespace ?? metadata.namespace;
    return workloads ? WORKLOAD_KINDS.map((kind) => ({ kind, verbs: ["list"], namespace })) : [];
  });
}

async function leaseRights(client: Client, { lease }: Presence): Promise<Right[]> {
  const { namespace } = lease;
  const found = await client.list(Namespace, { fieldSelector: `metadata.name=${namespace}` }).catch(ignoreUnavailable);
  return [
    // The operator may be installed in any namespace, and its Lease is there.
    { kind: Deployment, verbs: ["list"] },
    { kind: Lease, verbs: ["create"], namespace },
    { kind: Lease, verbs: ["get", "update", "watch"], ...lease },
    ...(found?.length ? [] : [{ kind: Namespace, verbs: ["create"] }]),
  ];
}

function installRights(): Right[] {
  const kinds = new Set(installObjects(operator, { crdsOnly: true }).map(({ kind }) => kind));
  return [
    ...[...kinds].map((kind) => ({ kind, verbs: ["get", "create", "patch"] })),
    // A dry run with a ClusterRole shows when the policies are in force.
    { kind: ClusterRole, verbs: ["create"] },
  ];
}

/** It asks discovery, which every user may read. */
async function lacksCrds(client: Client): Promise<boolean> {
  const served = await client
    .request<{ resources: { name: string }[] }>({ method: "GET", path: `/apis/${apiVersionOf(ClusterJob)}` })
    .catch(ignoreUnavailable);
  return RUN_KINDS.some(({ plural }) => !served?.resources.some(({ name }) => name === plural));
}

/** An older CRD would drop parts of the status, which is all that the controller remembers of a run. */
async function refuseOlderCrds(client: Client): Promise<void> {
  for (const kind of RUN_KINDS) {
    const installed = await client.find(CustomResourceDefinition, { name: crdNameOf(kind) });
    if (!installed || schemaNumberOf(installed) >= schemaNumberOf(crdOf(kind))) continue;
    throw new UserError(
      `The CRD ${crdNameOf(kind)} is older than this program, and --standalone changes no CRD that is installed.\n` +
        "Upgrade it with `clusterjob install --crds-only`.",
    );
  }
}

async function check(client: Client, presence: Presence, rights: Right[]): Promise<void> {
  const missing = await missingRights(client, [
    ...rights,
    ...(await leaseRights(client, presence)),
    { kind: CustomResourceDefinition, verbs: ["get"] },
  ]);
  if (missing.length === 0) return refuseOlderCrds(client);
  const lines = [
    `--standalone runs the controller with your rights, and in context ${client.context} you lack these:`,
    ...table(missing).map((line) => `  ${line}`),
    "Ask for them, or choose another --context. If the operator is installed, leave out --standalone.",
  ];
  throw new UserError(sanitizeForTerminal(lines.join("\n")));
}

/** Throws unless an operator will drive the run, or this command can. */
export async function checkNewRun(client: Client, manifest: RunManifest): Promise<void> {
  const presence = await findOperator(client);
  if (presence.isRunning) return;
  const { namespace = client.namespace } = manifest.metadata;
  await check(client, presence, [
    { kind: ClusterJob, verbs: ["create"], namespace },
    ...controllerRights([clusterJobController()], namespace),
    ...healthRights(manifest),
    ...((await lacksCrds(client)) ? installRights() : []),
  ]);
}

/** Throws unless this command can run the controllers for objects that exist. */
export async function checkScope(client: Client, scope: Scope, presence: Presence): Promise<void> {
  const writesNodes = scope.owner?.kind === NodeSetup || scope.runs.some(({ spec }) => spec.maintenance);
  await check(client, presence, [
    ...controllerRights(controllersFor(scope), namespaceOf(scope)),
    ...(scope.isDeletion ? [] : scope.runs.flatMap(healthRights)),
    ...(writesNodes ? [{ kind: Node, verbs: ["get", "patch"] }] : []),
  ]);
}

export async function applyMissingCrds(client: Client, signal: AbortSignal): Promise<void> {
  // An older operator does without some of the CRDs.
  if (!(await lacksCrds(client)) || (await findOperator(client)).isRunning) return;
  console.error(
    sanitizeLine(`Applying ClusterJob's CRDs and admission policies, which context ${client.context} lacks.`),
  );
  console.error("They stay, and `clusterjob uninstall` removes them.");
  await installMissingCrds(client, operator, { progress: console.error, signal });
}
