import { Gauge, type Registry } from "prom-client";

export type Sample = [namespace: string | undefined, labelValue: string, amount: number];

/** A gauge by namespace and one more label. It is built anew at each scrape, so that a deleted object leaves no series. */
export function scrapedGauge(
  registry: Registry,
  { name, help, label }: { name: string; help: string; label: string },
  samples: () => Sample[],
): void {
  new Gauge({
    name,
    help,
    labelNames: ["namespace", label],
    registers: [registry],
    collect() {
      this.reset();
      for (const [namespace, value, amount] of samples()) this.inc({ namespace, [label]: value }, amount);
    },
  });
}
