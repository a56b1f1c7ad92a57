import type { Client, Permission } from "../../kit/index.js";

/** Without a namespace, it is needed in all of them. */
export interface Right extends Permission {
  namespace?: string;
  name?: string;
}

export async function isAllowed(
  client: Client,
  { kind, subresource, namespace, name }: Omit<Right, "verbs">,
  verb: string,
): Promise<boolean> {
  const resourceAttributes = { verb, group: kind.group, resource: kind.plural, subresource, namespace, name };
  const { status } = await client.request<{ status: { allowed: boolean } }>({
    method: "POST",
    path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
    body: { apiVersion: "authorization.k8s.io/v1", kind: "SelfSubjectAccessReview", spec: { resourceAttributes } },
  });
  return status.allowed;
}

/** As `kubectl auth can-i` names it. */
function resourceOf({ kind, subresource }: Right): string {
  return kind.plural + (kind.group && `.${kind.group}`) + (subresource ? `/${subresource}` : "");
}

/** The verbs that the user lacks, as a table's rows: one for each resource and place. */
export async function missingRights(client: Client, rights: Right[]): Promise<string[][]> {
  const reviews = rights.flatMap((each) => {
    const right = { ...each, namespace: each.kind.namespaced ? each.namespace : undefined };
    return right.verbs.map(async (verb) => ((await isAllowed(client, right, verb)) ? [] : [{ right, verb }]));
  });
  const rows = new Map<string, { cells: string[]; verbs: Set<string> }>();
  for (const { right, verb } of (await Promise.all(reviews)).flat()) {
    const cells = [resourceOf(right), right.namespace ? `in namespace ${right.namespace}` : "cluster-wide"];
    const row = rows.get(cells.join()) ?? { cells, verbs: new Set() };
    rows.set(cells.join(), row);
    row.verbs.add(verb);
  }
  return [...rows.values()].map(({ cells, verbs }) => [...cells, [...verbs].sort().join(", ")]).sort();
}
