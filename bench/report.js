import { cpus, totalmem } from "node:os";
import { targetsOf } from "./targets.js";

const COLUMNS = {
  seconds: "Seconds",
  peakMiB: "Peak MiB",
  cpuSeconds: "CPU seconds",
  writesPerNode: "Writes per node",
  statusKiB: "Status KiB",
};

const round = (value) => Number(value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0));
const table = (head, rows) => [head, head.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");
const valuesOf = (runs, figure) => runs.flatMap((run) => run[figure] ?? []).sort((a, b) => a - b);

/** NaN if there are no values. */
function medianOf(sorted) {
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

function spreadOf(sorted) {
  if (sorted.length < 2) return sorted.map(round).join("");
  return `${round(medianOf(sorted))} (${round(sorted[0])}–${round(sorted.at(-1))})`;
}

export function describe(figures) {
  return Object.entries(figures)
    .flatMap(([name, value]) => (value === undefined ? [] : `${name}=${round(value)}`))
    .join(" ");
}

/** Markdown: medians with their range, then the targets. */
export function report(measurements, scale) {
  const groups = new Map();
  for (const { name, subject, figures } of measurements) {
    const key = `${name} ${subject}`;
    groups.set(key, [...(groups.get(key) ?? []), figures]);
  }
  const rows = [...groups].map(([key, runs]) => {
    const cell = (figure) => spreadOf(valuesOf(runs, figure));
    const others = Object.keys(runs[0]).flatMap((figure) => (figure in COLUMNS ? [] : `${figure} ${cell(figure)}`));
    return [...key.split(" "), runs.length, ...Object.keys(COLUMNS).map(cell), others.join(", ")];
  });
  const median = (name, figure, subject = "product") =>
    medianOf(valuesOf(groups.get(`${name} ${subject}`) ?? [], figure));
  const verdicts = targetsOf(median).map(({ what, value, atMost = Infinity, atLeast = 0 }) => [
    what,
    Number.isNaN(value) ? "" : round(value),
    atLeast ? `≥ ${atLeast}` : `≤ ${atMost}`,
    Number.isNaN(value) ? "not measured" : atLeast <= value && value <= atMost ? "met" : "missed",
  ]);
  const machine = `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return [
    `${machine}, Node.js ${process.version}. Simulated nodes${scale === 1 ? "" : `, their numbers scaled by ${scale}`}.`,
    table(["Scenario", "Subject", "Runs", ...Object.values(COLUMNS), "Other"], rows),
    table(["Target", "Measured", "Limit", "Verdict"], verdicts),
  ].join("\n\n");
}
