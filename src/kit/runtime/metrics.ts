import { Counter, Gauge, Histogram, Registry } from "prom-client";

export function metricPrefixOf(operatorName: string): string {
  return operatorName.replace(/\W/g, "_");
}

/** The metrics that every operator has. Their names start with the operator's name. */
export class Metrics {
  readonly registry = new Registry();
  readonly leader: Gauge;
  readonly apiRequests: Counter<"method" | "code">;
  readonly #reconcileDuration: Histogram<"controller">;
  readonly #reconcileErrors: Counter<"controller">;
  readonly #queueDepths = new Map<string, () => number>();

  constructor(operatorName: string) {
    const prefix = metricPrefixOf(operatorName);
    const about = (name: string, help: string) => ({ name: `${prefix}_${name}`, help, registers: [this.registry] });
    const labelNames = ["controller"] as const;
    this.leader = new Gauge(about("leader", "1 while this process is the one that acts, else 0."));
    this.apiRequests = new Counter({
      ...about("api_requests_total", "Requests to the API server. The code is none if no answer came."),
      labelNames: ["method", "code"],
    });
    this.#reconcileDuration = new Histogram({
      ...about("reconcile_duration_seconds", "How long one reconcile took."),
      labelNames,
      buckets: [0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60],
    });
    this.#reconcileErrors = new Counter({ ...about("reconcile_errors_total", "Reconciles that failed."), labelNames });
    const depth: Gauge<"controller"> = new Gauge({
      ...about("queue_depth", "Objects that wait for a reconcile."),
      labelNames,
      collect: () => {
        for (const [controller, read] of this.#queueDepths) depth.set({ controller }, read());
      },
    });
  }

  /** Starts one controller's series at zero. */
  forController(controller: string, queueDepth: () => number) {
    this.#queueDepths.set(controller, queueDepth);
    this.#reconcileErrors.inc({ controller }, 0);
    return {
      startTimer: () => this.#reconcileDuration.startTimer({ controller }),
      countError: () => this.#reconcileErrors.inc({ controller }),
    };
  }
}
