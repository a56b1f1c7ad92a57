interface Target {
  what: string;
  /** NaN if it was not measured. */
  value: number;
  atMost?: number;
  atLeast?: number;
}

/** `median` gives NaN for a figure that was not measured. Its default subject is the product. */
export function targetsOf(median: (scenario: string, figure: string, subject?: string) => number): Target[] {
  const figure = (scenario: string, name: string, atMost: number) => ({
    what: `${scenario}: ${name}`,
    value: median(scenario, name),
    atMost,
  });
  const overFloor = (scenario: string, atMost: number) => ({
    what: `${scenario}: time ÷ the floor's`,
    value: median(scenario, "seconds") / median(scenario, "seconds", "floor"),
    atMost,
  });
  const overPeer = (scenario: string) => ({
    what: `${scenario}: the peer's time ÷ ours`,
    value: median(scenario, "seconds", "peer") / median(scenario, "seconds"),
    atLeast: 3,
  });
  const growth = (small: string, large: string) =>
    ["seconds", "cpuSeconds"].map((name) => ({
      what: `${large} ÷ ${small}: ${name}`,
      value: median(large, name) / median(small, name),
      atMost: 12,
    }));
  return [
    {
      what: "pod-1000: no slower than released (time ÷ the released commit's)",
      value: median("pod-1000", "seconds") / median("pod-1000", "seconds", "released"),
      atMost: 1,
    },
    ...["pod-1000", "pod-5000"].flatMap((scenario) => [overFloor(scenario, 1.5), overPeer(scenario)]),
    overFloor("pod-200-batches", 1.5),
    overFloor("job-200", 1.1),
    overFloor("job-20-serial", 1.1),
    figure("pod-5000", "peakMiB", 150),
    figure("fat-5000", "peakMiB", 200),
    figure("pod-1000", "writesPerNode", 2.1),
    figure("job-1000", "writesPerNode", 3.1),
    {
      what: "pod-5000: time ÷ the baseline's",
      value: median("pod-5000", "seconds") / median("pod-5000", "seconds", "baseline"),
      atMost: 1.05,
    },
    figure("pod-5000", "recordWritesPerNode", 0.05),
    ...["output-5000", "output-5000-failures"].flatMap((scenario) => [
      figure(scenario, "recordWritesPerNode", 0.05),
      figure(scenario, "outputKiB", 8192),
      // Half of the 1.5 MiB that etcd takes by default.
      figure(scenario, "largestPageKiB", 768),
      figure(scenario, "peakMiB", 150),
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
    figure("setup-5000", "peakMiB", 150),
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
  ];
}
