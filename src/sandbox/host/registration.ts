export const TAINT_EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"] as const;

export interface Taint {
  key: string;
  value?: string;
  effect: (typeof TAINT_EFFECTS)[number];
}

/** What a node has from the moment that its Node object exists. */
export interface Registration {
  labels: Record<string, string>;
  taints: Taint[];
}

export interface NodeDescription extends Registration {
  name: string;
}

/** The node with this index, from 0. Nodes are spread over three zones. */
export function describeNode(index: number, { labels, taints = [] }: Partial<Registration> = {}): NodeDescription {
  return {
    name: `node-${index + 1}`,
    labels: { "topology.kubernetes.io/zone": `zone-${"abc"[index % 3]}`, ...labels },
    taints,
  };
}
