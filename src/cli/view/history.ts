// What a run's record adds to its status: times, earlier attempts, templates and output that was left out.

import type { ClusterJob } from "../../api/cluster-job.js";
import { notesOf, UNKNOWN_USER } from "../../api/notes.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, hasCode, messageOf } from "../../kit/index.js";
import { type RunRecord, readRecord } from "../../run/controller/records/pages.js";
import { type Entry, MISSING_OUTPUT } from "../../run/records/entry.js";
import { listNames } from "../../run/status/messages.js";
import { table } from "./layout.js";
import { type Format, type NodeReport, reportOf, serializeReport } from "./report.js";
import { warn } from "./warnings.js";
import { awaitsRetry, duration, plural } from "./wording.js";

const SLOWEST = 3;

export interface NodeHistory extends NodeReport {
  /** Every recorded attempt, oldest first. */
  entries: Entry[];
  /** The entry of the result that status shows. A node that waits or runs has none. */
  latest?: Entry;
  /** Entries that a retry has replaced. */
  earlier: Entry[];
}

/** Undefined if it cannot be read, as for a viewer. The results are in status, and are worth showing without it. */
export async function recordOf(client: Client, run: ClusterJob): Promise<RunRecord | undefined> {
  try {
    return await readRecord(client, run);
  } catch (error) {
    if (hasCode(error, 403, 404)) return undefined;
    warn(`Cannot read the record of ${run.metadata.name}: ${messageOf(error)}`);
  }
}

/** Every selected node in plan order, with its entries. */
export function historyOf(run: ClusterJob, record?: RunRecord): NodeHistory[] {
  // An entry is written before its result, so the record can be ahead of status.
  const attempt = run.status?.attempt ?? run.spec.attempt;
  return reportOf(run).nodes.map((node) => {
    const entries = record?.entries.get(node.name) ?? [];
    const last = entries.findLast((entry) => entry.attempt <= attempt);
    const latest = last?.state === node.state ? last : undefined;
    const earlier = entries.filter((entry) => entry.attempt < (latest?.attempt ?? attempt));
    return { ...node, entries, latest, earlier };
  });
}

function reportOfEntry({ attempt, start, end, template }: Entry) {
  const startTime = start === undefined ? undefined : new Date(start).toISOString();
  return { attempt, startTime, endTime: new Date(end).toISOString(), template };
}

function reportOfEarlier(entry: Entry) {
  const { state, reason, exitCode, message } = entry;
  return { state, reason, exitCode, message, ...reportOfEntry(entry) };
}

/** The report of a run that exists, which has more to say than that of a plan. */
export function reportWithHistory(run: ClusterJob, record?: RunRecord) {
  const { nodes: _, checks, hooks, ...head } = reportOf(run);
  const { startTime, completionTime } = (!awaitsRetry(run) && run.status) || {};
  const createdBy = notesOf(run).find(({ action, user }) => action === "create" && user !== UNKNOWN_USER)?.user;
  const nodes = historyOf(run, record).map(({ entries: _entries, latest, earlier, ...node }) => ({
    ...node,
    ...(latest && reportOfEntry(latest)),
    earlier: earlier.length > 0 ? earlier.map(reportOfEarlier) : undefined,
  }));
  return { ...head, attempt: run.spec.attempt, startTime, completionTime, createdBy, nodes, checks, hooks };
}

export function printReport(run: ClusterJob, format: Format, record?: RunRecord): void {
  console.log(serializeReport(reportWithHistory(run, record), format));
}

export function tookMs(entry?: Entry): number | undefined {
  return entry?.start === undefined ? undefined : entry.end - entry.start;
}

export function historyLines(run: ClusterJob, record?: RunRecord): string[] {
  if (!record) return [];
  const entries = historyOf(run, record).flatMap(({ latest }) => latest ?? []);
  const started = entries.filter(({ start }) => start !== undefined);
  const rows = [...timeRows(started), ...templateRows(started), ...leftOutRows(entries, record)];
  return table(rows.map((row) => row.map(sanitizeLine)));
}

function timeRows(started: Entry[]): string[][] {
  if (started.length <= SLOWEST) return [];
  const times = started.map((entry) => ({ node: entry.node, ms: tookMs(entry) ?? 0 })).sort((a, b) => b.ms - a.ms);
  const at = (index: number) => duration(times.at(index)?.ms ?? 0);
  if (at(0) === at(-1)) return [["Time per node:", at(0)]];
  const slowest = times.slice(0, SLOWEST).map(({ node, ms }) => `${node} (${duration(ms)})`);
  return [
    ["Time per node:", `median ${at(Math.floor(times.length / 2))}, shortest ${at(-1)}`],
    ["Slowest:", slowest.join(", ")],
  ];
}

function templateRows(started: Entry[]): string[][] {
  const byTemplate = nodesBy(
    started.toSorted((a, b) => a.attempt - b.attempt),
    ({ template }) => template,
  );
  if (byTemplate.length < 2) return [];
  return byTemplate.map(([hash, nodes], index) => [index === 0 ? "Templates differ:" : "", `${hash} ran on ${nodes}`]);
}

function leftOutRows(entries: Entry[], { outputs }: RunRecord): string[][] {
  const causeOf = ({ missing, logs }: Entry) =>
    missing ?? (logs?.some(({ hash }) => !outputs.has(hash)) ? "OverBudget" : undefined);
  return nodesBy(entries, causeOf).flatMap(([cause, nodes], index) => [
    [index === 0 ? "Output not kept:" : "", `on ${nodes}`],
    ["", `because ${MISSING_OUTPUT[cause]}`],
  ]);
}

/** Each key with its nodes in words, such as "2 nodes: a, b". */
function nodesBy<Key>(entries: Entry[], keyOf: (entry: Entry) => Key | undefined): [Key, string][] {
  return [...new Set(entries.flatMap((entry) => keyOf(entry) ?? []))].map((key) => {
    const nodes = entries.filter((entry) => keyOf(entry) === key).map(({ node }) => node);
    return [key, `${plural(nodes.length, "node")}: ${listNames(nodes.sort())}`];
  });
}
