import type { Result } from "../../api/cluster-job-status.js";
import { countStates, type Results, type StateCounts } from "./results.js";

const countsOf = new WeakMap<Results, StateCounts>();

/** The stored results plus one decision's changes. It avoids copying every node's result for each decision. */
export class ResultDraft {
  readonly #changes = new Map<string, Result>();
  readonly #counts: StateCounts;

  constructor(private readonly base: Results) {
    const counts = countsOf.get(base) ?? countStates(base);
    countsOf.set(base, counts);
    this.#counts = { ...counts };
  }

  get(node: string): Result | undefined {
    return this.#changes.get(node) ?? this.base.get(node);
  }

  set(node: string, result: Result): void {
    const previous = this.get(node);
    if (previous) this.#counts[previous.state]--;
    this.#counts[result.state]++;
    this.#changes.set(node, result);
  }

  count(state: Result["state"]): number {
    return this.#counts[state];
  }

  changes(): Results {
    return this.#changes;
  }

  /** A copy. Later changes do not affect it. */
  all(): Results {
    const results = new Map(this.base);
    for (const [node, result] of this.#changes) results.set(node, result);
    return results;
  }
}
