import { test, vi } from "vitest";
import { current, explore, runsOf } from "./search.js";
import { World } from "./world.js";

// A longer search: MODEL_SEED=1000000 MODEL_RUNS=20000 npx vitest run test/model/promises.test.ts

// An edit binds the controller only once it has seen it, so the checks need to know what each decision was made from.
vi.mock("../../src/run/rollout/decide.js", async (importOriginal) => {
  const original = await importOriginal();
  function decide(snapshot) {
    const decision = original.decide(snapshot);
    current.world.observeDecision(snapshot, decision);
    return decision;
  }
  return { ...original, decide };
});

const mishapsOf = (request, ...mishaps) =>
  ["request lost", "reply lost", "server error", ...mishaps].map((mishap) => `${request}: ${mishap}`);

const HEALTH_SITUATIONS = [
  ...["Succeeded after verify", "verify tried again", "Failed VerifyFailed", "WaitingForHealth", "HealthCheckFailed"],
  ...["place used again after a hold", "Completed after a hold"],
  ...["Completed", "Failed"].map((event) => `hook told of ${event}`),
  ...["hook tried again", "Skipped SkippedByUser", "canary replaced", "list Deployment: request lost"],
];

/** A search in which one of its situations is rare proves little. */
const SEARCHES = [
  {
    name: "plain runs",
    maintenance: false,
    usualRuns: 250,
    situations: [
      ...HEALTH_SITUATIONS,
      ...["place used again after workloads", "place used again after probe", "hook told of AwaitingApproval"],
      ...["start by Job", "start by Pod", "start in a retry", "another try", "maxParallel reached", "lock handed over"],
      ...["start after a canary", "start after a soak", "start after approval", "start within the failure budget"],
      ...["restart", "restart amid requests", "stallWatch", "pass failed"],
      ...["create Job", "create Pod"].flatMap((request) => mishapsOf(request, "refused")),
      ...mishapsOf("update ClusterJob status", "conflict"),
      ...mishapsOf("create ClusterJobRecord", "refused"),
      ...mishapsOf("update ClusterJobRecord", "conflict"),
      ...["output recorded", "read Pod: request lost", "entry written after its result"],
      ...["patch ClusterJob", "patch Job", "patch Pod"].flatMap((request) => mishapsOf(request)),
      ...["Suspended", "OutsideWindow", "WaitingForLock", "Soaking", "AwaitingApproval", "WaitingForNode"],
      ...["AllNodesSucceeded", "CompletedWithSkips", "NodesFailed", "FailureLimitReached", "CanaryFailed", "Cancelled"],
      ...["Failed TaskFailed", "Failed DeadlineExceeded", "Failed StartTimeout", "Failed Rejected"],
      ...[
        "Failed NodeNotReady",
        "Failed NodeDeleted",
        "Failed Deleted",
        "Failed Cancelled",
        "Failed UnhealthyAfterRun",
      ],
      ...["Skipped NodeDeleted", "Skipped NodeNotReady", "Skipped UntoleratedTaint"],
      ...["Failed Misplaced", "pod runs on another node", "Failed NamespaceDeleted", "failure kept by a retry"],
      ...["Succeeded beside a proxy that runs on", "Succeeded beside a proxy that failed", "pod ended by its deadline"],
      ...["Failed TaskFailed beside a proxy that runs on", "Failed TaskFailed after an init container that failed"],
      ...["Failed StartTimeout after an init container that hangs", "deleted pod let go while its node runs"],
    ],
  },
  {
    name: "maintenance",
    maintenance: true,
    usualRuns: 400,
    situations: [
      ...["start by Job", "start by Pod", "start in a retry", "another try", "lock handed over", "Waiting Claimed"],
      ...HEALTH_SITUATIONS,
      ...["Waiting TooManyUnavailable", "taken out beside another run's node", "an administrator's key stays"],
      ...["restart", "restart amid requests", "as many nodes out as the limit"],
      ...mishapsOf("patch Node", "refused", "conflict"),
      ...mishapsOf("evict Pod", "slow", "aborted"),
      ...["list Pod: request lost", "eviction refused by a budget", "eviction allowed by a budget"],
      ...["task after a drain", "task beside a pod that stays", "task under an administrator's cordon"],
      ...["reboot kills the task", "reboot follows the task", "powerCut"],
      ...["Checking", "Draining", "RunningTask", "Rebooting"].flatMap((at) => [
        `cancelled at ${at}`,
        `deleted at ${at}`,
      ]),
      ...["left cordoned", "uncordoned after a success", "uncordoned by a retry", "uncordoned with no task run"],
      ...["Succeeded", "Succeeded NotNeeded", "Failed CheckFailed", "Failed DrainFailed", "Failed RebootTimeout"],
      ...["Failed TaskFailed", "Failed StartTimeout", "Failed NodeDeleted", "AllNodesSucceeded"],
      ...["Failed Misplaced", "pod runs on another node", "Failed NamespaceDeleted", "put back after a stop"],
      ...["Failed Uncordoned", "an administrator's later cordon stays", "uncordoned after a pod that never started"],
      ...[
        "Succeeded after the clock went back",
        "Succeeded after the clock went forward",
        "released before its reboot",
      ],
      ...["Failed CheckFailed after an init container that failed", "Succeeded NotNeeded beside a proxy that runs on"],
    ],
  },
  {
    name: "two runs that race for maxUnavailable",
    maintenance: true,
    isRace: true,
    usualRuns: 20,
    situations: ["decided before the watch showed another run's node", "Waiting TooManyUnavailable"],
  },
  ...[false, true].map((maintenance) => ({
    name: `${maintenance ? "maintenance" : "plain runs"} under a stale Job controller`,
    maintenance,
    makesExcessPods: true,
    usualRuns: 80,
    situations: ["pod in excess", "start by Job", "Failed TaskFailed"],
  })),
];

test.for(SEARCHES)(
  "the promises hold through random histories of $name",
  { timeout: 60_000 + Math.max(...SEARCHES.map(runsOf)) * 2000 },
  async (search) => {
    const { maintenance, isRace, makesExcessPods } = search;
    await explore(search, (options) => new World({ ...options, maintenance, isRace, makesExcessPods }));
  },
);
