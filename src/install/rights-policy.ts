// Admission policies that let users borrow the controller's rights only if they have those rights themselves.

import { ClusterJob } from "../api/cluster-job.js";
import { GROUP } from "../api/names.js";
import {
  ValidatingAdmissionPolicyBinding as Binding,
  ClusterRole,
  ValidatingAdmissionPolicy as Policy,
} from "../kit/core/builtins.js";
import { type Client, isForbidden, type Kind, messageOf } from "../kit/index.js";
import type { Extra } from "../kit/runtime/definitions/operator.js";

export interface RightsPolicy {
  name: string;
  /** The policy refuses a ClusterRole of this name to everyone, so a dry run shows it is in force before any CRD exists. */
  probe: string;
  kinds: Kind[];
  /**
   * Evaluated only when used, so a plain run costs no authorization check. Keep their order, and add new ones at the
   * end: server-side apply merges the lists of two versions by name, and each may use only those above it.
   */
  variables: Record<string, string>;
  validations: { expression: string; message: string }[];
}

const PROBE_ANSWER = "this name is reserved for testing that the policy is in force";

/** True if one of the tests holds for `v`, the object before or after the write. */
export const anyVersion = (tests: string[]) =>
  `variables.versions.exists(v, ${tests.map((test) => `(${test})`).join(" || ")})`;

export const isOfKind = ({ kind }: Kind) => `request.kind.kind == '${kind}'`;

export function annotationChanges(key: string): string {
  const valueIn = (object: string) => `${object}.metadata.?annotations[?'${key}'].orValue('')`;
  return `${valueIn("object")} != ${valueIn("oldObject")}`;
}

/** In all namespaces. One expression can afford two of these. */
export function may(verb: string, group: string, resource: string, subresource = ""): string {
  return `authorizer.group('${group}').resource('${resource}').subresource('${subresource}').check('${verb}').allowed()`;
}

export const mayPatchNodes = may("patch", "", "nodes");
export const mayEvict = may("create", "", "pods", "eviction");

// Known by its rights, since its namespace varies and anyone can name a service account. Whoever may create pods
// everywhere could run one under the controller's account, so this admits nobody new.
export const isController = `${may("update", GROUP, ClusterJob.plural, "finalizers")} && ${may("create", "", "pods")}`;

export const REQUEST_VARIABLES = {
  isCreation: "request.operation == 'CREATE'",
  isStatus: "has(request.subResource) && request.subResource == 'status'",
  versions: "variables.isCreation ? [object] : [object, oldObject]",
};

function specOf({ probe, kinds, variables, validations }: RightsPolicy): Policy["spec"] {
  const resourceRules = [
    {
      apiGroups: [GROUP],
      apiVersions: ["*"],
      resources: kinds.flatMap(({ plural }) => [plural, `${plural}/status`]),
      operations: ["CREATE", "UPDATE"],
    },
    {
      apiGroups: [ClusterRole.group],
      apiVersions: ["*"],
      resources: [ClusterRole.plural],
      resourceNames: [probe],
      operations: ["CREATE"],
    },
  ];
  const isProbe = isOfKind(ClusterRole);
  return {
    failurePolicy: "Fail",
    matchConstraints: { resourceRules },
    variables: Object.entries(variables).map(([name, expression]) => ({ name, expression })),
    validations: [
      { expression: `!(${isProbe})`, message: PROBE_ANSWER },
      ...validations.map(({ expression, message }) => ({ expression: `${isProbe} || ${expression}`, message })),
    ].map((validation) => ({ ...validation, reason: "Forbidden" })),
  };
}

async function refusesProbe(client: Client, { probe }: RightsPolicy): Promise<boolean> {
  try {
    await client.create(ClusterRole, { metadata: { name: probe } }, { dryRun: true });
    return false;
  } catch (error) {
    if (isForbidden(error) && messageOf(error).includes(PROBE_ANSWER)) return true;
    throw error;
  }
}

/** Each policy and its binding. They take a second to come into force, so only the last binding waits, for them all. */
export function rightsPolicies(...policies: RightsPolicy[]): (Extra<Policy> | Extra<Binding>)[] {
  const isInForce = async (client: Client) =>
    (await Promise.all(policies.map((policy) => refusesProbe(client, policy)))).every(Boolean);
  return policies.flatMap((policy): [Extra<Policy>, Extra<Binding>] => [
    { kind: Policy, name: policy.name, beforeCrds: true, body: { spec: specOf(policy) } },
    {
      kind: Binding,
      name: policy.name,
      beforeCrds: true,
      body: { spec: { policyName: policy.name, validationActions: ["Deny"] } },
      isInForce: policy === policies.at(-1) ? isInForce : undefined,
    },
  ]);
}
