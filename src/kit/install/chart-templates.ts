import { Deployment, Namespace } from "../core/builtins.js";
import type { KubeObject } from "../core/kind.js";
import { serialize } from "../core/serialize.js";
import type { Operator } from "../runtime/operator.js";
import { installObjects, serviceAccountOf } from "./objects.js";

/**
 * Renders an operator's objects as two Helm templates. `api` has the CRDs and their admission policies, which `helm
 * uninstall` keeps. `controller` has the rest. The release's namespace replaces `<name>-system` everywhere.
 */
export function chartTemplates(operator: Operator): { api: string; controller: string } {
  const { namespace } = serviceAccountOf(operator);
  const api = installObjects(operator, { crdsOnly: true }).map(({ object }) => object);
  const isApi = ({ kind, metadata }: KubeObject) =>
    api.some((object) => object.kind === kind && object.metadata.name === metadata?.name);
  const rest = installObjects(operator)
    .filter(({ kind, object }) => kind !== Namespace && !isApi(object))
    .map(({ kind, object, feature }) => {
      const document = `---\n${templateOf([kind === Deployment ? withValues(object) : object], namespace)}`;
      if (!feature) return document;
      // After `helm upgrade --reuse-values`, the values lack a feature that is newer than the installed chart.
      return `{{- if dig "enabled" true (.Values.${feature.name} | default dict) }}\n${document}{{- end }}\n`;
    });
  return { api: templateOf(api.map(withKeepPolicy), namespace), controller: rest.join("") };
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

// Placeholders that survive YAML serialization. `templateOf` then replaces them with Helm's {{ … }} actions.
const always = (pipeline: string) => `HELM_ALWAYS ${pipeline}`;
const ifSet = (pipeline: string) => `HELM_IF_SET ${pipeline}`;

const quoted = (words: string[] = []) => words.map((word) => JSON.stringify(word)).join(" ");

function withValues(deployment: Deployment) {
  const { spec } = deployment;
  const pod = spec?.template.spec;
  const containers = pod?.containers.map((container) => ({
    ...container,
    // Helm reads a tag such as 20250101 as a float, which toString would print with an exponent.
    image: always(
      'printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toJson | trimAll `"`)',
    ),
    imagePullPolicy: always(".Values.image.pullPolicy"),
    args: always(`concat (list ${quoted(container.args)}) .Values.extraArgs`),
    resources: ifSet(".Values.resources"),
    env: ifSet(".Values.extraEnv"),
  }));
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
    `.Values.podSecurityContext | default (fromJson \`${JSON.stringify(pod?.securityContext)}\`)`,
  );
  const template = { metadata, spec: { ...pod, ...placement, securityContext, containers } };
  return { ...deployment, spec: { ...spec, replicas: always(".Values.replicas"), template } };
}

function templateOf(objects: KubeObject[], namespace: string): string {
  return serialize(objects, "yaml")
    .replaceAll("{{", '{{ "{{" }}')
    .replaceAll(`: ${namespace}\n`, ": {{ quote .Release.Namespace }}\n")
    .replaceAll(namespace, "{{ .Release.Namespace }}")
    .replace(/HELM_ALWAYS (.*)/g, "{{ $1 | toJson }}")
    .replace(/^( *)(\w+): HELM_IF_SET (.*)/gm, "$1{{- with $3 }}\n$1$2: {{ toJson . }}\n$1{{- end }}");
}
