import type { Deployment, Pod, PodDisruptionBudget, Service } from "../core/builtins.js";
import type { Operator } from "../runtime/operator.js";

type Labels = Record<string, string>;
export type Toleration = NonNullable<NonNullable<Pod["spec"]>["tolerations"]>[number];

export const CONTAINER_NAME = "controller";

const METRICS_PORT = 8080;
const HEALTH_PORT = 8081;
const FIXED_IDS = { runAsUser: 65532, runAsGroup: 65532 };

/** What a user of the chart may change. */
export const WORKLOAD_DEFAULTS = {
  replicas: 2,
  imagePullPolicy: "IfNotPresent",
  // No memory limit: use grows with the cluster, and a controller that is OOM-killed could never finish a large run.
  resources: { requests: { cpu: "100m", memory: "128Mi" } },
  nodeSelector: { "kubernetes.io/os": "linux" },
  podSecurityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
  podLabels: {},
  podAnnotations: {},
  extraEnv: [],
};

/**
 * Meets the restricted Pod Security level. The image's entry point must be the operator's program. With
 * `runAsImageUser`, its user must be a number other than 0.
 */
export function deploymentSpec(
  serviceAccountName: string,
  labels: Labels,
  image: string,
  { runAsImageUser, tolerations }: Pick<Operator, "runAsImageUser"> & { tolerations?: Toleration[] } = {},
): Deployment["spec"] {
  const { replicas, imagePullPolicy, resources, nodeSelector, podSecurityContext } = WORKLOAD_DEFAULTS;
  const onOneNode = { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: labels } };
  return {
    replicas,
    strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
    selector: { matchLabels: labels },
    template: {
      metadata: { labels },
      spec: {
        serviceAccountName,
        nodeSelector,
        ...(tolerations && { tolerations }),
        affinity: {
          podAntiAffinity: {
            preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: onOneNode }],
          },
        },
        securityContext: { ...podSecurityContext, ...(!runAsImageUser && FIXED_IDS) },
        containers: [
          {
            name: CONTAINER_NAME,
            image,
            imagePullPolicy,
            args: [
              "controller",
              `--metrics-bind-address=:${METRICS_PORT}`,
              `--health-probe-bind-address=:${HEALTH_PORT}`,
            ],
            ports: [
              { name: "metrics", containerPort: METRICS_PORT },
              { name: "health", containerPort: HEALTH_PORT },
            ],
            // Generous limits, because listing a large cluster can block the event loop for seconds.
            livenessProbe: { httpGet: { path: "/healthz", port: "health" }, timeoutSeconds: 5, failureThreshold: 6 },
            readinessProbe: { httpGet: { path: "/readyz", port: "health" }, timeoutSeconds: 5, periodSeconds: 5 },
            resources,
            terminationMessagePolicy: "FallbackToLogsOnError",
            securityContext: {
              allowPrivilegeEscalation: false,
              readOnlyRootFilesystem: true,
              capabilities: { drop: ["ALL"] },
            },
          },
        ],
      },
    },
  };
}

/** This budget cannot block a drain forever, even with one replica or with pods that cannot start. */
export function disruptionBudgetSpec(labels: Labels): PodDisruptionBudget["spec"] {
  return { maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow", selector: { matchLabels: labels } };
}

export function metricsServiceSpec(labels: Labels): Service["spec"] {
  // Headless: each replica is scraped on its own, since only the leader reports on objects.
  return {
    clusterIP: "None",
    selector: labels,
    ports: [{ name: "metrics", port: METRICS_PORT, targetPort: "metrics" }],
  };
}
