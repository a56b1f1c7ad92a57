import { cpus, totalmem } from "node:os";
import { type Figures, medianOf } from "./harness/measure.js";
import { EARLIER_BUILDS } from "./subjects/earlier-builds.js";
import { targetsOf } from "./targets.js";

export interface Measurement {
  /** The scenario's name. */
  name: string;
  subject: string;
  figures: Figures;
}

const COLUMNS = {
  seconds: "Seconds",
  withCleanUpSeconds: "With clean-up",
  peakMiB: "Peak MiB",
  cpuSeconds: "CPU seconds",
  apiServerCpuSeconds: "CPU: API server",
  etcdCpuSeconds: "CPU: etcd",
  managersCpuSeconds: "CPU: controller manager and scheduler",
  benchCpuSeconds: "CPU: simulated nodes",
  writesPerNode: "Writes per node",
  statusKiB: "Status KiB",
};

const round = (value: number) => Number(value.toFixed(value < 0.1 ? 3 : value < 10 ? 2 : value < 100 ? 1 : 0));
const table = (head: string[], rows: (string | number)[][]) =>
  [head, head.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");
const valuesOf = (runs: Figures[], figure: string) => runs.flatMap((run) => run[figure] ?? []);

function spreadOf(values: number[]): string {
  if (values.length < 2) return values.map(round).join("");
  return `${round(medianOf(values))} (${round(Math.min(...values))}–${round(Math.max(...values))})`;
}

export function describe(figures: Figures): string {
  return Object.entries(figures)
    .flatMap(([name, value]) => (value === undefined ? [] : `${name}=${round(value)}`))
    .join(" ");
}

/** Markdown: medians with their range, the product beside earlier builds, and the targets. */
export function report(measurements: Measurement[], scale: number): string {
  const groups = new Map<string, Figures[]>();
  for (const { name, subject, figures } of measurements) {
    const key = `${name} ${subject}`;
    groups.set(key, [...(groups.get(key) ?? []), figures]);
  }
  const rows = [...groups].map(([key, runs]) => {
    const cell = (figure: string) => spreadOf(valuesOf(runs, figure));
    const others = Object.keys(runs[0] ?? {}).flatMap((figure) =>
      figure in COLUMNS ? [] : `${figure} ${cell(figure)}`,
    );
    return [...key.split(" "), runs.length, ...Object.keys(COLUMNS).map(cell), others.join(", ")];
  });
  const median = (name: string, figure: string, subject = "product") =>
    medianOf(valuesOf(groups.get(`${name} ${subject}`) ?? [], figure));
  const ratios = [...new Set(measurements.map(({ name }) => name))].flatMap((name) =>
    EARLIER_BUILDS.filter((build) => groups.has(`${name} ${build}`) && groups.has(`${name} product`)).map((build) => {
      const ratioOf = (figure: string) => median(name, figure) / median(name, figure, build);
      const cells = Object.keys(COLUMNS).map(ratioOf);
      return [name, build, ...cells.map((ratio) => (Number.isFinite(ratio) ? round(ratio) : ""))];
    }),
  );
  const verdicts = targetsOf(median).map(({ what, value, atMost = Infinity, atLeast = 0, above = -1 }) => [
    what,
    Number.isNaN(value) ? "" : round(value),
    atLeast ? `≥ ${atLeast}` : above < 0 ? `≤ ${atMost}` : `> ${above}`,
    Number.isNaN(value) ? "not measured" : above < value && atLeast <= value && value <= atMost ? "met" : "missed",
  ]);
  const machine = `${cpus().length} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return [
    `${machine}, Node.js ${process.version}.${scale === 1 ? "" : ` The numbers of simulated nodes are scaled by ${scale}.`}`,
    table(["Scenario", "Subject", "Runs", ...Object.values(COLUMNS), "Other"], rows),
    ...(ratios.length > 0 ? [table(["Scenario", "Product ÷", ...Object.values(COLUMNS)], ratios)] : []),
    table(["Target", "Measured", "Limit", "Verdict"], verdicts),
  ].join("\n\n");
}
