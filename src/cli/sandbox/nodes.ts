import { delimiter } from "node:path";
import { UserError } from "../../kit/index.js";
import { askSandbox } from "../../sandbox/control-socket.js";
import { TAINT_EFFECTS, type Taint } from "../../sandbox/host/registration.js";

interface ConnectionFlags {
  kubeconfig?: string;
  context?: string;
}

// Kubernetes' own rules. A kubelet that breaks them does not fail, but tries to register forever.
const DNS_LABEL = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?";
const WORD = "[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?";
const KEY = `(?:(?=[^/]{1,253}/)${DNS_LABEL}(?:\\.${DNS_LABEL})*/)?${WORD}`;
const LABEL = new RegExp(`^(${KEY})=(${WORD})?$`);
const TAINT = new RegExp(`^(${KEY})(?:=(${WORD})?)?:(\\w+)$`);
const SYNTAX = "Names and values have at most 63 letters, digits, '-', '_' or '.', and a letter or digit at each end.";

const RESERVED_LABEL = /^([^/]+\.)?(kubernetes|k8s)\.io\//;
const KUBELET_LABELS = [
  /^([^/]+\.)?(kubelet|node)\.kubernetes\.io\//,
  /^kubernetes\.io\/(hostname|arch|os)$/,
  /^beta\.kubernetes\.io\/(arch|os|instance-type)$/,
  /^(topology|failure-domain\.beta)\.kubernetes\.io\/(zone|region)$/,
];

export async function addNode(flags: ConnectionFlags & { taint?: string[]; label?: string[] }): Promise<void> {
  const add = { labels: Object.fromEntries((flags.label ?? []).map(labelOf)), taints: taintsOf(flags.taint ?? []) };
  console.log(await askSandbox(kubeconfigOf(flags), { add }));
}

export async function restartNode(name: string, flags: ConnectionFlags): Promise<void> {
  await askSandbox(kubeconfigOf(flags), { restart: name });
  console.error(`${name} has restarted and is Ready`);
}

function kubeconfigOf({ kubeconfig, context }: ConnectionFlags): string {
  if (context !== undefined && context !== "sandbox") {
    throw new UserError(`The context ${JSON.stringify(context)} is not a sandbox. Leave --context out.`);
  }
  // Of several files, the first sets the current context.
  const path = kubeconfig || process.env.KUBECONFIG?.split(delimiter).find(Boolean);
  if (path) return path;
  throw new UserError("KUBECONFIG is not set.\nStart `clusterjob sandbox`, and use the KUBECONFIG that it prints.");
}

function labelOf(text: string): [string, string] {
  const refusal = (advice: string) => new UserError(`--label cannot be ${JSON.stringify(text)}. ${advice}`);
  const [, key, value = ""] = LABEL.exec(text) ?? [];
  if (!key) throw refusal(`Use KEY=VALUE, such as example.com/pool=gpu.\n${SYNTAX}`);
  if (RESERVED_LABEL.test(key) && !KUBELET_LABELS.some((allowed) => allowed.test(key))) {
    throw refusal("Kubernetes does not let a node register with it. Set it afterwards with `kubectl label node`.");
  }
  return [key, value];
}

function taintsOf(texts: string[]): Taint[] {
  const taints: Taint[] = [];
  for (const text of texts) {
    const refusal = (advice: string) => new UserError(`--taint cannot be ${JSON.stringify(text)}. ${advice}`);
    const [, key, value, word] = TAINT.exec(text) ?? [];
    if (!key) throw refusal(`Use KEY=VALUE:EFFECT or KEY:EFFECT, such as example.com/new:NoSchedule.\n${SYNTAX}`);
    const effect = TAINT_EFFECTS.find((known) => known === word);
    if (!effect) throw refusal(`The effect must be one of ${TAINT_EFFECTS.join(", ")}.`);
    if (taints.some((other) => other.key === key && other.effect === effect)) {
      throw refusal("An earlier --taint has the same key and effect.");
    }
    taints.push({ key, value, effect });
  }
  return taints;
}
