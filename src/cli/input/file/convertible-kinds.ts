// Other projects also have kinds with these names, so the API group counts too.
const API_VERSIONS = {
  DaemonSet: /^(apps|extensions)\//,
  Plan: /^upgrade\.cattle\.io\//,
  BroadcastJob: /^apps\.kruise\.io\//,
};

export type ConvertibleKind = keyof typeof API_VERSIONS;

/** The object's kind, if `convert` reads that kind. */
export function convertibleKindOf({ apiVersion, kind }: Record<string, unknown>): ConvertibleKind | undefined {
  const known = (Object.keys(API_VERSIONS) as ConvertibleKind[]).find((name) => name === kind);
  return known && typeof apiVersion === "string" && API_VERSIONS[known].test(apiVersion) ? known : undefined;
}
