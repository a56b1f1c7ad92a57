import { SCENARIOS } from "./scenarios.js";
import { EARLIER_BUILDS } from "./subjects/earlier-builds.js";

const MOST_MIB = 120;
// Room for noise: measurements of one build differ by at least this much.
const NO_WORSE = 1.05;

interface Target {
  what: string;
  /** NaN if it was not measured. */
  value: number;
  atMost?: number;
  atLeast?: number;
  above?: number;
}

/** `median` gives NaN for a figure that was not measured. Its default subject is the product. */
export function targetsOf(median: (scenario: string, figure: string, subject?: string) => number): Target[] {
  const figure = (scenario: string, name: string, atMost: number) => ({
    what: `${scenario}: ${name}`,
    value: median(scenario, name),
    atMost,
  });
  const overFloor = (scenario: string, atMost: number, name = "seconds") => ({
    what: `${scenario}: ${name} ÷ the floor's seconds`,
    value: median(scenario, name) / median(scenario, "seconds", "floor"),
    atMost,
  });
  const overPeer = (scenario: string, limit: Pick<Target, "atLeast" | "above">) => ({
    what: `${scenario}: peer-unlimited's seconds ÷ ours`,
    value: median(scenario, "seconds", "peer-unlimited") / median(scenario, "seconds"),
    ...limit,
  });
  const noWorse = (scenario: string) =>
    EARLIER_BUILDS.map((build) => ({
      what: `${scenario}: seconds ÷ ${build}`,
      value: median(scenario, "seconds") / median(scenario, "seconds", build),
      atMost: scenario === "pod-1000" && build === "released" ? 1 : NO_WORSE,
    })).filter(({ value }) => !Number.isNaN(value));
  const growth = (small: string, large: string) =>
    ["seconds", "cpuSeconds"].map((name) => ({
      what: `${large} ÷ ${small}: ${name}`,
      value: median(large, name) / median(small, name),
      atMost: 12,
    }));
  return [
    ...["pod-1000", "pod-5000"].flatMap((scenario) => [
      overFloor(scenario, 1.3),
      overFloor(scenario, 1.7, "withCleanUpSeconds"),
      overPeer(scenario, { atLeast: 2.5 }),
    ]),
    overFloor("pod-200-batches", 1.4),
    overPeer("pod-200-batches", { above: 1 }),
    ...["pod-5000", "output-5000", "output-5000-failures", "setup-5000"].map((scenario) =>
      figure(scenario, "peakMiB", MOST_MIB),
    ),
    ...["beside-5000", "beside-webhook"].flatMap((scenario) => [
      figure(scenario, "slowestPodsByNames", 1),
      figure(scenario, "slowestPodsBySelector", 1),
    ]),
    figure("lock-200", "mostStatusWrites", 8),
    // All the runs together make the API server look at every node no more than 30 times.
    figure("runs-300", "scannedNodes", 30 * 5000),
    overFloor("job-200", 1.1),
    overFloor("job-20-serial", 1.1),
    figure("fat-5000", "peakMiB", 200),
    figure("pod-1000", "writesPerNode", 2.1),
    figure("job-1000", "writesPerNode", 3.1),
    figure("pod-5000", "recordWritesPerNode", 0.05),
    ...["output-5000", "output-5000-failures"].flatMap((scenario) => [
      figure(scenario, "recordWritesPerNode", 0.05),
      figure(scenario, "outputKiB", 8192),
      // Half of the 1.5 MiB that etcd takes by default.
      figure(scenario, "largestPageKiB", 768),
    ]),
    ...growth("pod-500", "pod-5000"),
    ...growth("pod-500-batches", "pod-5000-batches"),
    figure("idle", "idleWrites", 0),
    figure("idle", "idleReconciles", 0),
    {
      what: "idle: memory with ÷ without the pods of others",
      value: median("idle", "peakMiB") / median("idle", "peakMiBWithoutPods"),
      // Room for the garbage collector's timing.
      atMost: 1.1,
    },
    figure("job-1000", "unrelatedJobSeconds", 30),
    ...["Pod", "Job"].flatMap((executor) => [
      figure("setup-5000", `slowestReadyToPodAs${executor}`, 1),
      figure("setup-5000", `slowestEndToLiftAs${executor}`, 2),
    ]),
    figure("setup-5000", "idleWrites", 0),
    {
      what: "setup-burst ÷ pod-500: seconds",
      value: median("setup-burst", "seconds") / median("pod-500", "seconds"),
      atMost: 2,
    },
    figure("setup-burst", "peakMiB", 150),
    {
      what: "uptime: time ÷ kubectl's",
      value: median("uptime", "seconds") / median("uptime", "kubectlSeconds"),
      atMost: 1,
    },
    ...Object.keys(SCENARIOS).flatMap(noWorse),
  ];
}
