import type { ClusterJob } from "../../api/cluster-job.js";
import type { Cause, NodeGroup, Result } from "../../api/cluster-job-status.js";
import { resolveAmount } from "../../api/fields/basics/amount.js";
import { podSpecOf } from "../../api/fields/template-parts.js";
import { hashOf } from "../../api/hash.js";
import { isMeantFor, pinsOf } from "../../api/pinned-nodes.js";
import type { StopReason } from "../../api/reasons.js";
import { labelOf } from "../../nodes/labels.js";
import { selectorOf } from "../../nodes/selection.js";
import { untoleratedTaints } from "../../nodes/taints.js";
import { isReady, type NodeView, wasLeftCordonedBy } from "../../nodes/view.js";
import type { RunEvent } from "../status/events.js";
import { type Results, skipped, skippedByUser, WAITING, waitingAfter } from "../status/results.js";
import { largestSize, MAX_OBJECT_BYTES } from "../status/size.js";
import { parentUidOf } from "../task/task.js";

interface Plan {
  groups: NodeGroup[];
  /** Every selected node: Waiting if it is in a group, and Skipped if not. */
  results: Results;
  /** Why the plan cannot run. It then has no groups. */
  failure?: Cause<StopReason>;
  warning?: RunEvent;
}

type Strategy = ClusterJob["spec"]["strategy"];

/** A group before it has its full name. `own` marks a suffix that we chose. If a label value collides with it, a number is added to that value. */
interface Draft {
  suffix: string;
  own: boolean;
  nodes: NodeView[];
}

const NOT_FOUND = skipped("NodeNotFound", "No node has this name.");

const compare = (a: string, b: string): number => (a < b ? -1 : Number(a > b));

function sortBy(nodes: NodeView[], keyOf: (node: NodeView) => string): NodeView[] {
  const keyed = nodes.map((node) => ({ node, key: keyOf(node) }));
  return keyed.sort((a, b) => compare(a.key, b.key)).map(({ node }) => node);
}

function inBatches(
  nodes: NodeView[],
  planned: number,
  { size, firstSizes = [] }: NonNullable<Strategy["batch"]>,
): Draft[] {
  const drafts: Draft[] = [];
  for (let start = 0; start < nodes.length; ) {
    const end = start + resolveAmount(firstSizes[drafts.length] ?? size, planned);
    drafts.push({ suffix: String(drafts.length), own: true, nodes: nodes.slice(start, end) });
    start = end;
  }
  return drafts;
}

function byLabel(nodes: NodeView[], { groupLabel, firstValues = [] }: NonNullable<Strategy["perNodeGroup"]>): Draft[] {
  const drafts = new Map<string, Draft>();
  const unlabelled: Draft = { suffix: "null-group", own: true, nodes: [] };
  for (const node of nodes) {
    const value = labelOf(node.labels, groupLabel);
    if (value !== undefined && !drafts.has(value)) drafts.set(value, { suffix: value, own: false, nodes: [] });
    (value === undefined ? unlabelled : drafts.get(value))?.nodes.push(node);
  }
  const values = new Set([...firstValues, ...[...drafts.keys()].sort()]);
  return [...[...values].flatMap((value) => drafts.get(value) ?? []), unlabelled];
}

/** An earlier run of the same ClusterCronJob or NodeSetup failed on this node. */
function isInherited(node: NodeView, run: ClusterJob): boolean {
  if (pinsOf(run)?.get(node.name)?.failedBefore) return true;
  return (
    node.leftCordoned !== undefined && run.spec.maintenance !== undefined && wasLeftCordonedBy(node, parentUidOf(run))
  );
}

function moveToFront<T>(items: T[], test: (item: T) => boolean): T[] {
  return [...items.filter(test), ...items.filter((item) => !test(item))];
}

/** Inherited nodes go first. If the task still fails, the run then stops before it cordons a further node. */
function divide(nodes: NodeView[], planned: number, run: ClusterJob): Draft[] {
  const { type, batch, perNodeGroup } = run.spec.strategy;
  const goesFirst = (node: NodeView): boolean => isInherited(node, run);
  // The run's UID seeds the shuffle, so that planning stays pure.
  const isShuffled = type === "batch" && batch?.order === "random";
  const ordered = moveToFront(
    isShuffled ? sortBy(nodes, ({ name }) => hashOf(run.metadata.uid, name)) : nodes,
    goesFirst,
  );
  if (type === "batch" && batch) return inBatches(ordered, planned, batch);
  if (type !== "perNodeGroup" || !perNodeGroup) return [{ suffix: "all", own: true, nodes: ordered }];
  return moveToFront(byLabel(ordered, perNodeGroup), (draft) => draft.nodes.some(goesFirst));
}

function pickCanaries(planned: NodeView[], run: ClusterJob): NodeView[] {
  const inOrder = divide(planned, planned.length, run).flatMap(({ nodes }) => nodes);
  const ready = inOrder.filter((node) => !node.terminating && (isReady(node) || isInherited(node, run)));
  // Pick a canary even if no node is Ready, or the other nodes would run an untested task.
  return (ready.length > 0 ? ready : inOrder).slice(0, run.spec.strategy.canaryNodes);
}

function groupsOf(planned: NodeView[], run: ClusterJob): NodeGroup[] {
  const canaries = new Set(run.spec.strategy.canaryNodes ? pickCanaries(planned, run) : []);
  const rest = divide(
    planned.filter((node) => !canaries.has(node)),
    planned.length,
    run,
  );
  const drafts = [{ suffix: "canary", own: true, nodes: [...canaries] }, ...rest];
  return nameGroups(
    drafts.filter(({ nodes }) => nodes.length > 0),
    run.metadata.name,
  );
}

function nameGroups(drafts: Draft[], runName: string): NodeGroup[] {
  const ours = new Set(drafts.filter(({ own }) => own).map(({ suffix }) => suffix));
  const taken = new Set(drafts.map(({ suffix }) => suffix));
  return drafts.map(({ suffix, own, nodes }) => {
    let unique = suffix;
    if (!own && ours.has(suffix)) for (let copy = 2; taken.has(unique); copy++) unique = `${suffix}-${copy}`;
    return { name: `${runName}-${unique}`, nodes: nodes.map(({ name }) => name) };
  });
}

function firstResultOf(node: NodeView, run: ClusterJob): Result {
  if (isInherited(node, run)) return waitingAfter({ reason: node.leftCordoned?.reason });
  const taints = untoleratedTaints(node, podSpecOf(run.spec));
  return taints ? skipped("UntoleratedTaint", taints) : WAITING;
}

/** A misspelt label would silently run every node at once. */
function warningAbout(selected: NodeView[], { spec: { strategy } }: ClusterJob): RunEvent | undefined {
  const label = strategy.type === "perNodeGroup" ? strategy.perNodeGroup?.groupLabel : undefined;
  if (!label || selected.some(({ labels }) => labelOf(labels, label) !== undefined)) return undefined;
  const message = `No selected node has the label ${label}, so they all form one group. Check groupLabel.`;
  return { type: "Warning", reason: "UnknownGroupLabel", message };
}

export function makePlan(run: ClusterJob, nodes: Iterable<NodeView>): Plan {
  const named = run.spec.nodeNames && new Set(run.spec.nodeNames);
  const candidates = [...nodes].filter((node) => (named?.has(node.name) ?? true) && isMeantFor(run, node));
  const selected = sortBy(candidates.filter(selectorOf(run.spec)), ({ name }) => name);
  const results = new Map(selected.map((node) => [node.name, firstResultOf(node, run)]));
  for (const name of run.spec.skipNodes ?? [])
    if (results.has(name)) results.set(name, skippedByUser(results.get(name)));
  const existing = new Set(named && candidates.map(({ name }) => name));
  for (const name of named ?? []) if (!existing.has(name)) results.set(name, NOT_FOUND);

  const groups = groupsOf(
    selected.filter(({ name }) => results.get(name)?.state === "Waiting"),
    run,
  );
  const bytes = largestSize(run, groups, results.keys());
  if (bytes > MAX_OBJECT_BYTES) {
    const message =
      `With ${results.size} nodes in ${groups.length} groups the ClusterJob could grow to ${bytes} bytes, ` +
      `and the limit is ${MAX_OBJECT_BYTES}. Select fewer nodes, or use larger groups or a shorter name.`;
    return { groups: [], results: new Map(), failure: { reason: "PlanTooLarge", message } };
  }
  if (groups.length > 0) return { groups, results, warning: warningAbout(selected, run) };
  const message = results.size > 0 ? "Every selected node was skipped." : "No node matches the selection.";
  return { groups, results, failure: { reason: "NoMatchingNodes", message } };
}
