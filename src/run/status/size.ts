import type { ClusterJob } from "../../api/cluster-job.js";
import type { NodeGroup, Progress } from "../../api/cluster-job-status.js";

/** etcd refuses objects over 1.5 MiB, and a full one can be neither edited nor deleted. */
export const MAX_OBJECT_BYTES = 1_400_000;

const MAX_MESSAGE_BYTES = 256_000;

// Conditions, counters, the run's message, and the record of who manages each field of status.
const FIXED_STATUS_BYTES = 24_000;

// An entry of `results` without names or message. There is one for each pair of reason and exit code.
const ENTRY_BYTES = 90;
const MAX_BARE_ENTRIES = 1024;

// An entry of `progress.turns` without its name.
const TURN_BYTES = 48;

// What status keeps for each health check and each hook.
const CHECK_BYTES = 2000;
const HOOK_BYTES = 8000;

/** How many nodes may have their turn at once. It bounds `progress.turns`. */
export const MOST_TURNS = 1000;

/** The size of a value as the API server stores it. Its JSON encoder escapes <, >, & and two line separators as six bytes. */
export function storedBytes(value: unknown): number {
  const json = JSON.stringify(value);
  return Buffer.byteLength(json) + 5 * (json.match(/[<>&\u2028\u2029]/g)?.length ?? 0);
}

/** The most that a run with this plan can grow to, messages aside. */
export function largestSize(run: ClusterJob, groups: readonly NodeGroup[], selected: Iterable<string>): number {
  const names = [...selected];
  // managedFields repeats the keys of the spec and the metadata, but not the items of a list.
  const { nodeNames = [], skipNodes = [], ...spec } = run.spec;
  const own = 2 * storedBytes([spec, run.metadata]) + storedBytes([...nodeNames, ...skipNodes]);
  const results = storedBytes(names) + ENTRY_BYTES * Math.min(names.length, MAX_BARE_ENTRIES);
  const turnsOf = ({ nodes }: NodeGroup): number =>
    nodes.slice(0, MOST_TURNS).reduce((sum, node) => sum + node.length + TURN_BYTES, 0);
  const turns = groups.reduce((most, group) => Math.max(most, turnsOf(group)), 0);
  const largestGroup = (): number => groups.reduce((most, { nodes }) => Math.max(most, storedBytes(nodes)), 0);
  // The nodes that await a pass are all of one group.
  const health = spec.healthChecks?.length ? largestGroup() + spec.healthChecks.length * CHECK_BYTES : 0;
  const hooks = (spec.hooks?.length ?? 0) * HOOK_BYTES;
  return own + FIXED_STATUS_BYTES + storedBytes(groups) + results + turns + health + hooks;
}

export function roomForMessages(
  run: ClusterJob,
  groups: readonly NodeGroup[],
  selected: Iterable<string>,
  { deletedPods = [], reboots = [] }: Progress,
): number {
  return Math.min(
    MAX_MESSAGE_BYTES,
    MAX_OBJECT_BYTES - largestSize(run, groups, selected) - storedBytes([...deletedPods, ...reboots]),
  );
}
