const labels = { app: "sample" };
const podSpec = { containers: [{ name: "main", image: "registry.k8s.io/pause:3.10" }] };
const workload = { spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec } } };
const size = { storage: "1Gi" };
const accessModes = ["ReadWriteOnce"];

/** By group and kind: what an object needs to be valid. */
const FIELDS: Record<string, Record<string, object>> = {
  core: {
    ConfigMap: {},
    Namespace: {},
    Node: {},
    PersistentVolume: { spec: { accessModes, capacity: size, csi: { driver: "example.com", volumeHandle: "sample" } } },
    PersistentVolumeClaim: { spec: { accessModes, resources: { requests: size } } },
    Pod: { spec: podSpec },
    Secret: {},
    Service: { spec: { ports: [{ port: 80 }] } },
    ServiceAccount: {},
  },
  apps: { DaemonSet: workload, Deployment: workload, StatefulSet: workload },
  batch: { Job: { spec: { template: { spec: { restartPolicy: "Never", ...podSpec } } } } },
};

/** The kinds that `kit create webhook` knows, each with a valid object. All are v1. */
export const BUILT_IN_KINDS = Object.entries(FIELDS).flatMap(([group, kinds]) =>
  Object.entries(kinds).map(([kind, fields]) => {
    const apiVersion = group === "core" ? "v1" : `${group}/v1`;
    const metadata = { name: "sample", labels: { admission: "enabled" } };
    return { group, kind, sample: { apiVersion, kind, metadata, ...fields } };
  }),
);
