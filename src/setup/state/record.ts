// What a NodeSetup has done on a node is stored on that node, so that it outlives the runs and the NodeSetup itself.

import * as z from "zod";
import { SETUP_DOMAIN } from "../../api/names.js";
import { parseAnnotation } from "../../api/parse-annotation.js";
import { shortId } from "../../api/pinned-nodes.js";
import type { ObjectRef } from "../../kit/index.js";
import { labelOf } from "../../nodes/labels.js";
import type { NodeView } from "../../nodes/view.js";

const record = z.object({
  /** The end of the node's UID. A node that was recreated with its old labels and annotations has no record. */
  node: z.string(),
  /** The last run that ended on the node: its name, its sequence number and its revision. */
  run: z.string().max(253).optional(),
  sequence: z.int(),
  revision: z.string(),
  /** Set if that run failed here. */
  failure: z
    .object({
      reason: z.string(),
      inRollout: z.boolean().optional(),
      /** The NodeSetup's retry token then. A new token lets the node run the revision again. */
      retry: z.string().optional(),
    })
    .optional(),
  everSucceeded: z.boolean().optional(),
  /** The end of the boot ID under which it ran. */
  boot: z.string().optional(),
  /** When it last ran because of a boot. */
  bootRuns: z.array(z.number()).optional(),
});

export type SetupRecord = z.output<typeof record>;

export interface NodeRecord {
  /** From the label: the revision that succeeded here, if no task has begun and failed since. */
  succeeded?: string;
  last?: SetupRecord;
  /** It has a label or annotation that no run on this Node object has earned. */
  isCopied?: boolean;
}

export interface RecordKeys {
  label: string;
  annotation: string;
}

export function recordKeysOf({ name, namespace }: ObjectRef): RecordKeys {
  const prefix = `${name}.${namespace}.${SETUP_DOMAIN}`;
  return { label: `${prefix}/revision`, annotation: `${prefix}/record` };
}

const parsed = new WeakMap<object, Map<string, SetupRecord | undefined>>();

function lastOf({ setupRecords }: NodeView, annotation: string): SetupRecord | undefined {
  if (!setupRecords) return undefined;
  const known = parsed.get(setupRecords) ?? new Map<string, SetupRecord | undefined>();
  if (!known.has(annotation))
    parsed.set(setupRecords, known.set(annotation, parseAnnotation(record, setupRecords[annotation])));
  return known.get(annotation);
}

export function readRecord(node: NodeView, { label, annotation }: RecordKeys): NodeRecord {
  const last = lastOf(node, annotation);
  const succeeded = labelOf(node.labels, label);
  if (last?.node === shortId(node.uid)) return { succeeded, last };
  return last || succeeded !== undefined ? { isCopied: true } : {};
}
