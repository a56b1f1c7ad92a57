import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { isForbidden, isNotFound, messageOf } from "../../kit/index.js";
import { listNames } from "../../run/status/messages.js";
import type { LogSource } from "./sources.js";

const MOST_CAUSES = 5;

/** Collects the nodes whose logs are missing, grouped by cause. */
export class MissingLogs {
  readonly #nodesByCause = new Map<string, Set<string>>();
  /** True if a download or a write failed. A log that no longer exists does not count. */
  failed = false;

  /** Returns the logs of these nodes in order, and records each node that has none. */
  sourcesFor(sources: Map<string, LogSource[]>, nodes: Iterable<string>): LogSource[] {
    return [...nodes].flatMap((node) => {
      const found = sources.get(node);
      if (!found?.length) this.#add(node, found ? "no container has started" : "the pod is gone, or was never made");
      else if (found[0]?.isVerify) this.#add(node, "the task's pod is gone, and only that of verify is left");
      return found ?? [];
    });
  }

  addError({ node }: LogSource, error: unknown): void {
    const message = messageOf(error);
    if (message.includes("no preferred addresses found")) {
      this.#add(node, "simulated nodes, and others without an address, serve no logs");
    } else if (isNotFound(error)) {
      this.#add(node, "the pod or the node is gone");
    } else {
      this.failed = true;
      this.#add(node, isForbidden(error) ? message.replace(/^pods "[^"]*" is forbidden: /, "") : message);
    }
  }

  /** Prints a line for each cause on standard error. */
  print(lead = "No log from"): void {
    const causes = [...this.#nodesByCause].map(([cause, nodes]) => ({ cause, nodes: [...nodes] }));
    const rest = causes.splice(MOST_CAUSES).flatMap(({ nodes }) => nodes);
    if (rest.length > 0) causes.push({ cause: "other causes, which `logs --node` shows", nodes: rest });
    for (const { cause, nodes } of causes) console.error(sanitizeLine(`${lead} ${listNames(nodes)}: ${cause}`));
  }

  #add(node: string, cause: string): void {
    this.#nodesByCause.set(cause, (this.#nodesByCause.get(cause) ?? new Set<string>()).add(node));
  }
}
