import { type PodSpec, podSpecOf } from "../../api/fields/template-parts.js";
import { UserError } from "../../kit/index.js";
import { readCopies } from "../task/copy-sources.js";
import { addCopyStep } from "../task/copy-step.js";
import { addFetchStep } from "../task/fetch-step.js";
import { moveToHost, splitHostPrefix } from "../task/host.js";
import { fitPayloadVolume, keyOfVariable, type Payload, secretVariable } from "../task/payload.js";
import { addScriptStep, type Script } from "../task/script-step.js";
import { type Container, escapeDollars, splitSteps } from "../task/steps.js";
import type { Draft } from "./file/manifest-file.js";
import {
  amountOf,
  countOf,
  labelKeyOf,
  labelSelectorOf,
  namespaceOf,
  nodeNamesOf,
  secondsOf,
  secretNameOf,
  secretVariableNameOf,
  variableOf,
} from "./flag-values.js";
import type { RunFlags } from "./run-flags.js";

export function applyRunFlags(spec: Draft["spec"], flags: RunFlags): void {
  const { strategy } = spec;
  if (flags.selector) spec.nodeLabelSelector = labelSelectorOf(flags.selector.join(","));
  if (flags.nodes) spec.nodeNames = nodeNamesOf("--nodes", flags.nodes.join(","));
  if (flags.exclude) {
    // Unlike other flags, it adds to the file: a node that the file spares must stay spared.
    spec.skipNodes = [...new Set([...(spec.skipNodes ?? []), ...nodeNamesOf("--exclude", flags.exclude.join(","))])];
  }
  if (flags.batch !== undefined) {
    strategy.type = "batch";
    const sizes = flags.batch.split(",").map((text) => amountOf("--batch", text.trim(), 1));
    strategy.batch = { ...strategy.batch, firstSizes: sizes.slice(0, -1), size: sizes.at(-1) };
    if (sizes.length === 1) delete strategy.batch.firstSizes;
    delete strategy.perNodeGroup;
  }
  if (flags.by !== undefined) {
    strategy.type = "perNodeGroup";
    strategy.perNodeGroup = { ...strategy.perNodeGroup, groupLabel: labelKeyOf("--by", flags.by) };
    delete strategy.batch;
  }
  if (flags.canary !== undefined) strategy.canaryNodes = countOf("--canary", flags.canary);
  if (flags.maxParallel !== undefined) strategy.maxParallel = amountOf("--max-parallel", flags.maxParallel, 1);
  if (flags.maxFailures !== undefined) {
    spec.failureStrategy = "exit";
    spec.maxFailures = amountOf("--max-failures", flags.maxFailures, 0);
  }
  if (flags.taskTimeout !== undefined) {
    spec.jobTemplate.spec.activeDeadlineSeconds = secondsOf("--task-timeout", flags.taskTimeout);
  }
  if (flags.soak !== undefined) strategy.soakSeconds = secondsOf("--soak", flags.soak);
  if (flags.approve) strategy.approval = flags.approve === "after-canary" ? "AfterCanary" : "EveryGroup";
  if (flags.approve === "after-canary" && !strategy.canaryNodes) {
    throw new UserError("--approve after-canary needs a canary. Add --canary 1.");
  }
  if (flags.timeout !== undefined) spec.activeDeadlineSeconds = secondsOf("--timeout", flags.timeout);
  if (flags.executor) spec.executor = flags.executor;
  if (flags.keepOutput) spec.output = { ...spec.output, keep: flags.keepOutput };
  if (flags.drain) {
    if (strategy.type !== "batch" && strategy.maxParallel === undefined) {
      throw new UserError("--drain needs a limit on how many nodes are out at once. Add --max-parallel or --batch.");
    }
    spec.failureStrategy = "exit";
    spec.maintenance = { ...spec.maintenance, drain: spec.maintenance?.drain ?? {} };
  }
}

/** Call it after `applyTaskFlags`, because `--verify` runs where the task does. */
export function applyHealthFlags(spec: Draft["spec"], { verify, healthy }: RunFlags): void {
  if (verify !== undefined) {
    if (!verify.trim()) throw new UserError("--verify is empty, so every node would pass. Give it a command.");
    const { prefix } = splitHostPrefix(podSpecOf(spec).containers[0]?.command);
    spec.verify = { ...spec.verify, command: [...prefix, "sh", "-c", escapeDollars(verify)] };
  }
  for (const text of new Set(healthy)) {
    const namespace = namespaceOf("--healthy", text);
    if (spec.healthChecks?.some(({ name }) => name === namespace)) {
      throw new UserError(`The file already has a health check named ${namespace}. Rename it, or leave out --healthy.`);
    }
    spec.healthChecks = [...(spec.healthChecks ?? []), { name: namespace, workloads: { namespace } }];
  }
}

export function setVariable(pod: PodSpec, variable: { name: string; value?: string }): void {
  for (const container of pod.containers) {
    // Replace the variable where it stands, because later variables may refer to it.
    container.env ??= [];
    const index = container.env.findLastIndex(({ name }) => name === variable.name);
    container.env[index < 0 ? container.env.length : index] = structuredClone(variable);
  }
}

export function addEnvFromSecret(pod: PodSpec, name: string): void {
  for (const container of pod.containers) {
    if (container.envFrom?.some(({ secretRef, prefix }) => secretRef?.name === name && !prefix)) continue;
    container.envFrom = [...(container.envFrom ?? []), { secretRef: { name } }];
  }
}

function applyVariableFlags(
  pod: PodSpec,
  payload: Payload,
  { env = [], secretEnv = [], envFromSecret = [] }: RunFlags,
): void {
  const plain = env.map(variableOf).map(({ name, value }) => ({ name, value: escapeDollars(value) }));
  for (const variable of [...plain, ...secretEnv.map(secretVariableNameOf).map(secretVariable)]) {
    setVariable(pod, variable);
    payload.delete(keyOfVariable(variable.name));
  }
  for (const name of envFromSecret.map(secretNameOf)) addEnvFromSecret(pod, name);
}

/** Drops the file's script with its command. Its copy and fetch steps stay, so --host must stay as it was. */
function replaceCommand(container: Container, payload: Payload, command: string[], toHost: boolean): void {
  const kept = splitSteps(container.command).steps.filter(({ name }) => name !== "script");
  const prefix = kept.length > 0 ? splitHostPrefix(container.command).prefix : [];
  if (prefix.length > 0 && !toHost) {
    throw new UserError(
      `The file's --${kept[0]?.name} acts on the host, so its command must run there too. Add --host.`,
    );
  }
  container.command = [...kept.flatMap(({ words }) => words), ...prefix, ...command.map(escapeDollars)];
  delete container.args;
  payload.delete("script");
}

/** What is to run. An empty command leaves that of the file or image. */
export interface TaskCommand {
  command: string[];
  script?: Script;
}

/** It adds to `payload` what the flags name, except the values of --secret-env. */
export function applyTaskFlags(
  pod: PodSpec,
  payload: Payload,
  flags: RunFlags,
  { command, script }: TaskCommand,
): void {
  if (flags.tolerateAll) pod.tolerations = [{ operator: "Exists" }];
  applyVariableFlags(pod, payload, flags);
  if (flags.image === undefined && !flags.host && !flags.copy && !flags.fetch && command.length === 0) return;

  const [container, ...others] = pod.containers;
  if (!container || others.length > 0) {
    throw new UserError(
      `--image, --host, --copy, --fetch and a command need one container, and the file has ${pod.containers.length}. Edit the file instead.`,
    );
  }
  if (flags.image !== undefined) {
    if (!/^\S+$/.test(flags.image))
      throw new UserError(`--image cannot be "${flags.image}". Name one, such as busybox:1.36.`);
    container.image = flags.image;
  }
  if (command.length > 0) replaceCommand(container, payload, command, flags.host === true);
  if (flags.host) moveToHost(pod, container);
  if (script) addScriptStep(container, payload, script);
  if (flags.copy) addCopyStep(container, payload, readCopies(flags.copy));
  if (flags.fetch) addFetchStep(pod, flags.fetch);
  fitPayloadVolume(pod);
}
