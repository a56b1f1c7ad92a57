import type { PodSpec } from "../../api/fields/template-parts.js";
import { UserError } from "../../kit/index.js";
import { OS_LABEL } from "../../nodes/selection.js";
import { type Container, splitSteps } from "./steps.js";

// There is no -p, because hostPID already shares the node's processes. With -p, nsenter would fork, and the task would
// never get the SIGTERM of a cancel.
export const ENTER_HOST = ["nsenter", "-t", "1", "-m", "-u", "-i", "-n", "--"];

// Runs and files that earlier versions made have the -p.
const KNOWN_PREFIXES = [ENTER_HOST, ENTER_HOST.toSpliced(-1, 0, "-p")];

/** Separates the words that --host puts before a command from the command itself. Steps are in neither. */
export function splitHostPrefix(words: string[] = []): { prefix: string[]; task: string[] } {
  const command = splitSteps(words).inner;
  const prefix = KNOWN_PREFIXES.find((words) => words.every((word, index) => command[index] === word)) ?? [];
  return { prefix, task: command.slice(prefix.length) };
}

export function runsOnHost({ containers }: PodSpec): boolean {
  return splitHostPrefix(containers[0]?.command).prefix.length > 0;
}

/** Makes the container's command run as root in the node's own namespaces, and only on Linux nodes. */
export function moveToHost(pod: PodSpec, container: Container): void {
  if (!container.command?.length) throw new UserError("--host needs a command. Put it after --, as in -- df -h /");
  if ([pod.os?.name, pod.nodeSelector?.[OS_LABEL]].some((os) => os && os !== "linux")) {
    throw new UserError("--host works only on Linux, and the file asks for another system. Remove one of them.");
  }
  pod.nodeSelector = { ...pod.nodeSelector, [OS_LABEL]: "linux" };
  pod.hostPID = true;
  container.securityContext = { ...container.securityContext, privileged: true, runAsUser: 0 };
  const { steps } = splitSteps(container.command);
  if (!runsOnHost(pod) && steps.some(({ name }) => name !== "script")) {
    throw new UserError("The file was made without --host, and its files would stay in the container. Make it again.");
  }
  const { task } = splitHostPrefix(container.command);
  container.command = [...steps.flatMap(({ words }) => words), ...ENTER_HOST, ...task];
}
