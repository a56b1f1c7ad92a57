import type { Deployment, Pod, PodDisruptionBudget, Service } from "../core/builtins.js";
import { settingsOf } from "../runtime/definitions/config.js";
import type { Operator } from "../runtime/definitions/operator.js";

type Labels = Record<string, string>;
export type Toleration = NonNullable<NonNullable<Pod["spec"]>["tolerations"]>[number];

export const NAME_LABEL = "app.kubernetes.io/name";
export const CONTAINER_NAME = "controller";
const WATCH_FLAG = "--watch-namespace";

const METRICS_PORT = 8080;
const HEALTH_PORT = 8081;
const FIXED_IDS = { runAsUser: 65532, runAsGroup: 65532 };

const DEFAULTS = {
  replicas: 2,
  imagePullPolicy: "IfNotPresent",
  // No memory limit: use grows with the cluster, and a controller that is OOM-killed could never finish a large run.
  resources: { requests: { cpu: "100m", memory: "128Mi" } },
  nodeSelector: { "kubernetes.io/os": "linux" },
  podSecurityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
};

/** The flags that the controller's pods get. */
export interface ControllerFlags {
  /** The controller works only in these, and gets Roles there. None means all. */
  watchNamespaces?: string[];
  /** The operator's settings by field, each as its flag's text or as a value that prints as that. */
  config?: Record<string, unknown>;
}

/** The operator's own namespace. */
export function namespaceOf({ name }: Operator): string {
  return `${name}-system`;
}

export function containerOf(deployment: Deployment | undefined) {
  return deployment?.spec?.template.spec?.containers.find(({ name }) => name === CONTAINER_NAME);
}

export function argsFor(operator: Operator, { watchNamespaces = [], config = {} }: ControllerFlags): string[] {
  const args = settingsOf(operator)
    .filter(({ field }) => config[field] !== undefined)
    .map(({ field, flag }) => `${flag}=${config[field]}`);
  if (watchNamespaces.length > 0) args.unshift(`${WATCH_FLAG}=${watchNamespaces}`);
  // The kubelet would expand $(NAME), and reads $$ as $.
  return args.map((arg) => arg.split("$").join("$$"));
}

/** Reads back what `argsFor` wrote. */
export function flagsIn(deployment: Deployment | undefined, operator: Operator): Required<ControllerFlags> {
  const args = containerOf(deployment)?.args ?? [];
  function textOf(flag: string): string | undefined {
    const arg = args.filter((each) => each.startsWith(`${flag}=`)).at(-1);
    return arg?.slice(flag.length + 1).replaceAll("$$", "$");
  }
  const texts = settingsOf(operator).map(({ field, flag }) => [field, textOf(flag)]);
  return {
    watchNamespaces: textOf(WATCH_FLAG)?.split(",") ?? [],
    config: Object.fromEntries(texts.filter(([, text]) => text !== undefined)),
  };
}

interface PodOptions extends Pick<Operator, "runAsImageUser"> {
  tolerations?: Toleration[];
  args?: string[];
  hasSettings?: boolean;
}

/**
 * Meets the restricted Pod Security level. The image's entry point must be the operator's program. With
 * `runAsImageUser`, its user must be a number other than 0.
 */
export function deploymentSpec(
  serviceAccountName: string,
  labels: Labels,
  image: string,
  { runAsImageUser, tolerations, args = [], hasSettings }: PodOptions = {},
): Deployment["spec"] {
  const { replicas, imagePullPolicy, resources, nodeSelector, podSecurityContext } = DEFAULTS;
  const onOneNode = { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: labels } };
  return {
    replicas,
    strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
    selector: { matchLabels: labels },
    template: {
      metadata: { labels },
      spec: {
        serviceAccountName,
        // A Service's variables, such as NAME_WEBHOOK_PORT, could be taken for settings.
        ...(hasSettings && { enableServiceLinks: false }),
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
              ...args,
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
