// An operator's objects as a kustomize base and as a Helm chart.
import { Deployment, Namespace } from "../core/builtins.js";
import type { KubeObject } from "../core/kind.js";
import { serialize, serializeOne } from "../core/serialize.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { defaultImageOf, featuresOf, type InstallOptions, installObjects } from "./objects.js";
import { containerOf, namespaceOf } from "./workload.js";

export const KUSTOMIZE_OBJECTS = "objects.generated.yaml";

/** The files of a kustomize base, by their paths. */
export function kustomizeFiles(operator: Operator, options: InstallOptions = {}) {
  const objects = installObjects(operator, options).map(({ object }) => object);
  const base = { apiVersion: "kustomize.config.k8s.io/v1beta1", kind: "Kustomization", resources: [KUSTOMIZE_OBJECTS] };
  return { "kustomization.yaml": serializeOne(base, "yaml"), [KUSTOMIZE_OBJECTS]: serialize(objects, "yaml") };
}

/** The files of a Helm chart, by their paths. With its default values, it installs what `installObjects` lists. */
export function chartFiles(operator: Operator, options: InstallOptions & { description?: string } = {}) {
  const { name, version } = operator;
  const { description = `The ${name} operator` } = options;
  const chart = { apiVersion: "v2", name, description, version, appVersion: version, kubeVersion: ">=1.30.0-0" };
  const { api, controller } = chartTemplates(operator, options);
  return {
    "Chart.yaml": serializeOne(chart, "yaml"),
    "values.yaml": valuesOf(operator, options),
    "templates/api.generated.yaml": api,
    "templates/controller.generated.yaml": controller,
  };
}

function valuesOf(operator: Operator, options: InstallOptions): string {
  const deployment = installObjects(operator, options).find(({ kind }) => kind === Deployment)?.object as Deployment;
  const { metadata, spec: pod } = deployment.spec?.template ?? {};
  const { image = "", imagePullPolicy, resources = {} } = containerOf(deployment) ?? {};
  const isDefault = image === defaultImageOf(operator);
  // A digest splits like a tag, and the template joins the two again.
  const [, repository, tag = "latest"] = /^(.*?)(?::([^:/]+))?$/.exec(image) ?? [];
  const yaml = (values: object) => serializeOne(values, "yaml");
  const workload = {
    replicas: deployment.spec?.replicas,
    resources,
    nodeSelector: pod?.nodeSelector ?? {},
    podSecurityContext: pod?.securityContext ?? {},
    podLabels: {},
    podAnnotations: metadata?.annotations ?? {},
    extraEnv: [],
    tolerations: pod?.tolerations ?? [],
    priorityClassName: pod?.priorityClassName ?? "",
  };
  const features = featuresOf(operator).map(
    ({ name, description }) =>
      `\n# Installs ${description}.\n${name}:\n  enabled: ${!options.without?.includes(name)}\n`,
  );
  return [
    "image:\n",
    isDefault ? "  # No image is published. Build one and push it to a registry of your own.\n" : "",
    `  ${yaml({ repository })}`,
    "  # Default: the chart's appVersion.\n",
    `  ${yaml({ tag: isDefault ? "" : tag })}`,
    `  ${yaml({ pullPolicy: imagePullPolicy ?? "IfNotPresent" })}`,
    yaml({ imagePullSecrets: pod?.imagePullSecrets ?? [] }),
    `\n# Further flags of \`${operator.name} controller\`, such as --log-level=debug.\nextraArgs: []\n\n`,
    yaml(workload),
    ...features,
  ].join("");
}

/**
 * Renders an operator's objects as two Helm templates. `api` has the CRDs and their admission policies, which `helm
 * uninstall` keeps. `controller` has the rest. The release's namespace replaces `<name>-system` everywhere.
 */
export function chartTemplates(operator: Operator, options: InstallOptions = {}): { api: string; controller: string } {
  const template = new Template(namespaceOf(operator));
  const api = installObjects(operator, { crdsOnly: true }).map(({ object }) => object);
  const isApi = ({ kind, metadata }: KubeObject) =>
    api.some((object) => object.kind === kind && object.metadata.name === metadata?.name);
  const rest = installObjects(operator, { ...options, without: [] })
    .filter(({ kind, object }) => kind !== Namespace && !isApi(object))
    .map(({ kind, object, feature }) => {
      const isController = kind === Deployment && object.metadata.name === operator.name;
      const document = `---\n${template.of([isController ? withValues(object, template) : object])}`;
      if (!feature) return document;
      // After `helm upgrade --reuse-values`, the values lack a feature that is newer than the installed chart.
      return `{{- if dig "enabled" true (.Values.${feature.name} | default dict) }}\n${document}{{- end }}\n`;
    });
  return { api: template.of(api.map(withKeepPolicy)), controller: rest.join("") };
}

function withKeepPolicy(object: KubeObject): KubeObject {
  return {
    ...object,
    metadata: {
      ...object.metadata,
      annotations: { ...object.metadata?.annotations, "helm.sh/resource-policy": "keep" },
    },
  };
}

function withValues(deployment: Deployment, { always, ifSet, quoted }: Template) {
  const { spec } = deployment;
  const pod = spec?.template.spec;
  const containers = pod?.containers.map((container) => {
    if (container !== containerOf(deployment)) return container;
    const ownEnv = container.env && `(fromJsonArray ${quoted([JSON.stringify(container.env)])})`;
    return {
      ...container,
      // Helm reads a tag such as 20250101 as a float, which toString would print with an exponent.
      image: always(
        'printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toJson | trimAll `"`)',
      ),
      imagePullPolicy: always(".Values.image.pullPolicy"),
      args: always(`concat (list ${quoted(container.args)}) .Values.extraArgs`),
      resources: ifSet(".Values.resources"),
      env: ownEnv ? always(`concat ${ownEnv} (.Values.extraEnv | default list)`) : ifSet(".Values.extraEnv"),
    };
  });
  const optional = ["nodeSelector", "tolerations", "priorityClassName", "imagePullSecrets"];
  const placement = Object.fromEntries(optional.map((field) => [field, ifSet(`.Values.${field}`)]));
  const ownLabels = Object.entries(spec?.template.metadata?.labels ?? {}).flat();
  const metadata = {
    // In a merge the first map wins, so no value can break the selector.
    labels: always(`merge (dict ${quoted(ownLabels)}) (.Values.podLabels | default dict)`),
    annotations: ifSet(".Values.podAnnotations"),
  };
  // `helm upgrade --reuse-values` does not see a default that the installed chart lacked.
  const securityContext = always(
    `.Values.podSecurityContext | default (fromJson \`${JSON.stringify(pod?.securityContext ?? {})}\`)`,
  );
  const template = { metadata, spec: { ...pod, ...placement, securityContext, containers } };
  return { ...deployment, spec: { ...spec, replicas: always(".Values.replicas"), template } };
}

/** Gives placeholders that survive YAML serialization, and then replaces them with Helm's {{ … }} actions. */
class Template {
  readonly #pipelines: string[] = [];
  readonly #namespace: RegExp;

  constructor(private readonly namespace: string) {
    this.#namespace = new RegExp(`(?<![\\w-])${namespace}(?![\\w-])`, "g");
  }

  readonly always = (pipeline: string) => `HELM_ALWAYS_${this.#pipelines.push(pipeline) - 1}`;
  readonly ifSet = (pipeline: string) => `HELM_IF_SET_${this.#pipelines.push(pipeline) - 1}`;

  /** The words as strings in a pipeline. */
  readonly quoted = (words: string[] = []) =>
    words
      .map((word) => word.split(this.#namespace).map((part) => JSON.stringify(part)))
      .map((parts) => (parts.length > 1 ? `(print ${parts.join(" .Release.Namespace ")})` : parts[0]))
      .join(" ");

  of(objects: KubeObject[]): string {
    return serialize(objects, "yaml")
      .replaceAll("{{", '{{ "{{" }}')
      .replace(new RegExp(`(:|-) ${this.namespace}$`, "gm"), "$1 {{ quote .Release.Namespace }}")
      .replace(this.#namespace, "{{ .Release.Namespace }}")
      .replace(/^( *)(\w+): HELM_IF_SET_(\d+)$/gm, (_, indent, field, index) =>
        [`{{- with ${this.#pipelines[index]} }}`, `${field}: {{ toJson . }}`, "{{- end }}"]
          .map((line) => indent + line)
          .join("\n"),
      )
      .replace(/HELM_ALWAYS_(\d+)$/gm, (_, index) => `{{ ${this.#pipelines[index]} | toJson }}`);
  }
}
