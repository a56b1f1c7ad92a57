import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const TICKS_PER_SECOND = 100;
const SETTLED_CPU_SHARE = 0.1;
const SETTLE_LIMIT_SECONDS = 60;

/** The figure that each program counts towards. Linux cuts a program's name to 15 characters. */
const FIGURE_OF: Record<string, string> = {
  "kube-apiserver": "apiServerCpuSeconds",
  etcd: "etcdCpuSeconds",
  "kube-controller": "managersCpuSeconds",
  "kube-scheduler": "managersCpuSeconds",
};

/** `cpuSeconds` covers all threads since the process began. */
export function statOf(pid: number | string) {
  const [, name = "", rest = ""] = /\((.*)\) (.*)/s.exec(readFileSync(`/proc/${pid}/stat`, "utf8")) ?? [];
  const fields = rest.split(" ").map(Number);
  return { name, parent: fields[1], cpuSeconds: ((fields[11] ?? NaN) + (fields[12] ?? NaN)) / TICKS_PER_SECOND };
}

function children() {
  return readdirSync("/proc").flatMap((entry) => {
    try {
      const stat = /^\d+$/.test(entry) ? statOf(entry) : undefined;
      return stat?.parent === process.pid ? stat : [];
    } catch {
      // It has exited since the folder was read.
      return [];
    }
  });
}

function cpuSoFar(): Record<string, number> {
  const figures: Record<string, number> = { benchCpuSeconds: statOf(process.pid).cpuSeconds };
  for (const { name, cpuSeconds } of children()) {
    const figure = FIGURE_OF[name];
    if (figure) figures[figure] = (figures[figure] ?? 0) + cpuSeconds;
  }
  return figures;
}

/** Resolves after a second in which the control plane, the nodes and the subject were all but idle. */
export async function settle(): Promise<void> {
  const total = () => children().reduce((sum, { cpuSeconds }) => sum + cpuSeconds, statOf(process.pid).cpuSeconds);
  for (let waited = 0, before = total(); waited < SETTLE_LIMIT_SECONDS; waited++) {
    await sleep(1000);
    const after = total();
    if (after - before <= SETTLED_CPU_SHARE) return;
    before = after;
  }
  throw new Error(`The cluster was still busy after ${SETTLE_LIMIT_SECONDS} s.`);
}

/**
 * Every timed subject goes through here. It lets the cluster settle, and adds to the figures of `work` the CPU time that
 * the control plane and this process, which simulates the nodes, used meanwhile.
 */
export async function onSettledCluster<T extends object>(work: () => Promise<T>): Promise<T> {
  await settle();
  const before = cpuSoFar();
  const figures = await work();
  const used = Object.entries(cpuSoFar()).map(([figure, seconds]) => [figure, seconds - (before[figure] ?? 0)]);
  return { ...figures, ...Object.fromEntries(used) };
}
