import { sanitizeLine } from "../../../kit/commands/sanitize.js";
import { messageOf } from "../../../kit/index.js";
import { listNames } from "../../../run/status/messages.js";

const MOST_CAUSES = 5;

/** Why a node's output is not whole. */
export class Loss extends Error {
  constructor(
    message: string,
    /** After a "failure", another try may get more. With "nothing", there was no output to get. */
    readonly kind: "failure" | "lost" | "nothing" = "lost",
  ) {
    super(message);
  }
}

export const GONE = new Loss("the pod is gone, or its node no longer has the log");
export const NO_ADDRESS = new Loss("simulated nodes, and others without an address, serve no logs", "nothing");
export const NOT_STARTED = new Loss("no container has started", "nothing");
export const STILL_RUNNING = new Loss("the task is still running");

export function lossFrom(error: unknown): Loss {
  if (error instanceof Loss) return error;
  return new Loss(messageOf(error).replace(/^pods "[^"]*" is forbidden: /, ""), "failure");
}

/** Names the nodes whose output is not whole on standard error, with a line for each cause. */
export function reportLosses(outputs: { node: string; parts: unknown[]; loss?: Loss }[], verb = "from"): void {
  for (const [lead, hasSome] of [
    [`No log ${verb}`, false],
    [`Incomplete log ${verb}`, true],
  ] as const) {
    const nodesByCause = new Map<string, string[]>();
    for (const { node, loss, parts } of outputs) {
      if (!loss || parts.length > 0 !== hasSome) continue;
      if (!nodesByCause.has(loss.message)) nodesByCause.set(loss.message, []);
      nodesByCause.get(loss.message)?.push(node);
    }
    const causes = [...nodesByCause];
    const rest = causes.splice(MOST_CAUSES).flatMap(([, nodes]) => nodes);
    if (rest.length > 0) causes.push(["other causes, which `logs --node` shows", rest]);
    for (const [cause, nodes] of causes) console.error(sanitizeLine(`${lead} ${listNames(nodes)}: ${cause}`));
  }
}
