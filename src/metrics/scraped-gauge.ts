import { Gauge, type Registry } from "prom-client";

export type Sample = [namespace: string | undefined, labelValues: string | string[], amount: number];

/** A gauge by namespace and further labels. It is built anew at each scrape, so that a deleted object leaves no series. */
export function scrapedGauge(
  registry: Registry,
  { name, help, label }: { name: string; help: string; label: string | string[] },
  samples: () => Sample[],
): void {
  const labels = [label].flat();
  new Gauge({
    name,
    help,
    labelNames: ["namespace", ...labels],
    registers: [registry],
    collect() {
      this.reset();
      for (const [namespace, values, amount] of samples()) this.labels(namespace ?? "", ...[values].flat()).inc(amount);
    },
  });
}
