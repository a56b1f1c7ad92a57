import { stringify } from "yaml";
import type { ClusterJob } from "../../api/cluster-job.js";
import { type PodSpec, podSpecOf } from "../../api/fields/template-parts.js";
import { fetchedPathsOf } from "../task/fetch-step.js";
import { splitHostPrefix } from "../task/host.js";
import { secretVariablesOf } from "../task/payload.js";
import { shellWord } from "../task/shell-word.js";
import { subjectOf, unescapeDollars } from "../task/steps.js";
import { html, type Markup } from "./html.js";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const LISTS_WITH_SECRETS = ["env", "httpHeaders"];

/** A replacer for JSON.stringify. It goes by the field's name, so that no container, probe or hook is missed. */
function withoutSecrets(key: string, value: unknown): unknown {
  if (key === LAST_APPLIED) return undefined;
  if (!LISTS_WITH_SECRETS.includes(key) || !Array.isArray(value)) return value;
  return value.map((item: { value?: string }) => (item.value === undefined ? item : { ...item, value: "(left out)" }));
}

/** The payload is named and never shown: files and scripts may hold secrets too. */
function factsOf(pod: PodSpec): Markup[] {
  const [container] = pod.containers;
  const facts = {
    "Copied first": container && subjectOf(container, "copy"),
    Script: container && subjectOf(container, "script"),
    "Secret variables": secretVariablesOf(pod).join(", "),
    "Fetched afterwards": fetchedPathsOf(pod)
      .map((path) => JSON.stringify(path))
      .join(", "),
  };
  return Object.entries(facts).flatMap(([label, text]) => (text ? [html`<p>${label}: <code>${text}</code></p>`] : []));
}

export function renderTask({ spec }: ClusterJob): Markup {
  const pod = podSpecOf(spec);
  const commands = [...(pod.initContainers ?? []), ...pod.containers].map(({ name, image, command, args = [] }) => {
    const { prefix, task } = splitHostPrefix(command);
    const words = [...task, ...args].map(unescapeDollars).map(shellWord).join(" ");
    const where = prefix.length > 0 && ", on the host";
    return html`<p>Container <b>${name}</b>, image <code>${image}</code>${where}</p>${words && html`<pre>${words}</pre>`}`;
  });
  return html`<section id="task"><h2>Task</h2>${commands}${factsOf(pod)}</section>`;
}

/** It is long, so it comes last and leaves the first printed page to the results. */
export function renderSpec({ spec }: ClusterJob): Markup {
  const text = stringify(JSON.parse(JSON.stringify(spec, withoutSecrets)), { lineWidth: 0 });
  return html`<section id="spec"><h2>Spec</h2>
<details class="printed"><summary>The run's whole spec, without the values of env</summary><pre>${text}</pre></details></section>`;
}
