import { stringify } from "yaml";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { Result } from "../../api/cluster-job-status.js";
import { readResults, WAITING } from "../../run/status/results.js";
import { type CheckReport, type HookReport, reportOfChecks, reportOfHooks } from "./health.js";
import { phaseOf } from "./wording.js";

// Characters that JSON.stringify does not escape but a terminal acts on: controls, line separators and bidi marks.
const UNESCAPED = /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

export type Format = "json" | "yaml";

export interface NodeReport extends Result {
  name: string;
  group?: string;
}

interface Report {
  name: string;
  namespace?: string;
  phase: string;
  reason?: string;
  nodes: NodeReport[];
  checks?: CheckReport[];
  hooks?: HookReport[];
}

/** Every selected node, in plan order. Nodes that are in no group come last. */
export function reportOf(run: ClusterJob): Report {
  const results = readResults(run.status?.results);
  const groupOf = new Map(run.status?.nodeGroups?.flatMap(({ name, nodes }) => nodes.map((node) => [node, name])));
  const unplanned = [...results.keys()].filter((node) => !groupOf.has(node)).sort();
  const nodes = [...groupOf.keys(), ...unplanned].map((name) => {
    const { state, reason, exitCode, message } = results.get(name) ?? WAITING;
    return { name, group: groupOf.get(name), state, reason, exitCode, message };
  });
  const { name, namespace } = run.metadata;
  return { name, namespace, ...phaseOf(run), nodes, checks: reportOfChecks(run), hooks: reportOfHooks(run) };
}

/**
 * A report contains text that tasks wrote, so every control character is escaped to keep it safe for a terminal.
 * Parsing the output gives the original text back.
 */
export function serializeReport(value: object, format: Format): string {
  // Escapes are valid only within double quotes.
  const quoted = { defaultStringType: "QUOTE_DOUBLE", defaultKeyType: "PLAIN", doubleQuotedAsJSON: true } as const;
  const text = format === "json" ? JSON.stringify(value, null, 2) : stringify(value, quoted);
  return text.trimEnd().replace(UNESCAPED, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
