import { NodeSetup } from "../../api/node-setup.js";
import {
  type Caches,
  type Controller,
  defineController,
  keyOf,
  type MetricsContext,
  type ObjectRef,
  Pod,
  watch,
} from "../../kit/index.js";
import { type Sample, scrapedGauge } from "../../metrics/scraped-gauge.js";
import { differsInMoreThanVersion, type NodeView } from "../../nodes/view.js";
import { OWNER_OPTIONS, OWNER_PERMISSION } from "../../owner/controller.js";
import { nodeSource } from "../../run/controller/sources.js";
import { SetupDriver } from "./driver.js";
import { operatorPodSource, ownRuns } from "./sources.js";

const STATES = { UpToDate: "upToDate", Behind: "behind", Running: "running", Failed: "failed" } as const;

function metrics({ registry, cache }: MetricsContext): void {
  const gauge = (name: string, help: string, label: string[], samplesOf: (setup: NodeSetup) => Sample[]): void =>
    scrapedGauge(registry, { name, help, label }, () => [...cache(NodeSetup).values()].flatMap(samplesOf));
  const hasTaint = (name: string, taint?: string) =>
    cache(nodeSource)
      .get({ name })
      ?.taints.some(({ key }) => key === taint);

  gauge(
    "clusterjob_setup_nodes",
    "The selected nodes of each NodeSetup, by state.",
    ["name", "state"],
    ({ metadata: { namespace, name }, status }) =>
      Object.entries(STATES).map(([state, key]) => [namespace, [name, state], status?.nodeCounts?.[key] ?? 0]),
  );
  gauge(
    "clusterjob_setup_stranded_nodes",
    "Failed nodes that still have a NodeSetup's startup taint.",
    ["name"],
    ({ metadata, status }) => [[metadata.namespace, metadata.name, status?.strandedNodes ?? 0]],
  );
  // Status names only the first few failed nodes, which bounds the number of series.
  gauge(
    "clusterjob_setup_stranded_node_info",
    "1 for each node in a NodeSetup's failedNodes that still has its startup taint.",
    ["name", "node"],
    ({ metadata, spec, status }) =>
      (status?.failedNodes ?? [])
        .filter((node) => hasTaint(node, spec.startupTaint))
        .map((node) => [metadata.namespace, [metadata.name, node], 1]),
  );
  gauge(
    "clusterjob_setup_stalled",
    "1 while a NodeSetup needs a retry or a new revision to go on, else 0.",
    ["name"],
    ({ metadata, status }) => {
      const stalled = status?.conditions?.find(({ type }) => type === "Stalled");
      return [[metadata.namespace, metadata.name, Number(stalled?.status === "True")]];
    },
  );
}

export function setupController(): Controller {
  const drivers = new Map<string, SetupDriver>();

  function driverOf({ namespace, name }: ObjectRef): SetupDriver {
    const driver = drivers.get(keyOf({ namespace, name })) ?? new SetupDriver({ namespace, name });
    drivers.set(keyOf({ namespace, name }), driver);
    return driver;
  }

  const allSetups = ({ cache }: Caches): ObjectRef[] => [...cache(NodeSetup).values()].map(({ metadata }) => metadata);

  function affectedByNode(next: NodeView | undefined, previous: NodeView | undefined, caches: Caches): ObjectRef[] {
    if (drivers.size === 0 || !differsInMoreThanVersion(next, previous)) return [];
    if (previous && !next) for (const driver of drivers.values()) driver.forgetNode(previous.uid);
    // A NodeSetup that is gone still has a driver while its runs are being recorded.
    return [...allSetups(caches), ...[...drivers.values()].map(({ ref }) => ref)];
  }

  return defineController({
    for: NodeSetup,
    watches: [
      ownRuns.watch,
      watch(nodeSource, affectedByNode),
      watch(operatorPodSource, (_next, _previous, caches) => allSetups(caches)),
    ],
    // NodeSetups tolerate each other's taints, and lift a shared one together.
    related(next, previous, caches) {
      const isNews =
        next?.metadata.generation !== previous?.metadata.generation ||
        next?.status?.stableRevision !== previous?.status?.stableRevision;
      return isNews && (next?.spec.startupTaint || previous?.spec.startupTaint) ? allSetups(caches) : [];
    },
    permissions: [OWNER_PERMISSION, { kind: Pod, verbs: ["list"] }],
    ...OWNER_OPTIONS,
    metrics,
    reconcile: async (setup, context) => ({ wakeAt: await driverOf(setup.metadata).reconcile(setup, context) }),
    async gone(ref, context) {
      const wakeAt = await driverOf(ref).finishRuns(context);
      if (ownRuns.of(ref, context).length === 0) drivers.delete(keyOf(ref));
      return { wakeAt };
    },
  });
}
