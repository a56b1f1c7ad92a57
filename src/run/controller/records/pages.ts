import { gunzipSync, gzipSync } from "node:zlib";
import type { ClusterJob } from "../../../api/cluster-job.js";
import { ClusterJobRecord } from "../../../api/cluster-job-record.js";
import { RUN_LABEL } from "../../../api/names.js";
import type { Client } from "../../../kit/index.js";
import { amend, type Entry, keyOfEntry, type PageContent } from "../../records/entry.js";
import { runLabelValue } from "../../task/child-identity.js";

// No page of ours unpacks to a tenth of this.
const LARGEST_CONTENT = 64 * 1024 * 1024;

export function encodePage(content: PageContent): string {
  return gzipSync(JSON.stringify(content)).toString("base64");
}

export function decodePage({ spec }: ClusterJobRecord): PageContent {
  return JSON.parse(gunzipSync(Buffer.from(spec.data, "base64"), { maxOutputLength: LARGEST_CONTENT }).toString());
}

/** In order. An earlier run of the same name may have left pages that the garbage collector has yet to remove. */
export async function listPages(client: Client, { metadata }: ClusterJob): Promise<ClusterJobRecord[]> {
  const labelSelector = `${RUN_LABEL}=${runLabelValue(metadata.name)}`;
  const pages = await client.list(ClusterJobRecord, { namespace: metadata.namespace, labelSelector });
  return pages
    .filter((page) => page.metadata.ownerReferences?.some(({ uid }) => uid === metadata.uid))
    .sort((a, b) => a.spec.page - b.spec.page);
}

export interface RunRecord {
  /** By node, oldest attempt first, and one entry for each attempt. */
  entries: Map<string, Entry[]>;
  /** By hash. */
  outputs: Map<string, string>;
}

/** All that is recorded of a run. It is empty for a run from before records existed. */
export async function readRecord(client: Client, run: ClusterJob): Promise<RunRecord> {
  const byKey = new Map<string, Entry>();
  const record: RunRecord = { entries: new Map(), outputs: new Map() };
  for (const page of await listPages(client, run)) {
    const { entries, outputs } = decodePage(page);
    for (const entry of entries) byKey.set(keyOfEntry(entry), amend(byKey.get(keyOfEntry(entry)), entry));
    for (const [hash, text] of Object.entries(outputs)) record.outputs.set(hash, text);
  }
  for (const entry of [...byKey.values()].sort((a, b) => a.attempt - b.attempt)) {
    record.entries.set(entry.node, [...(record.entries.get(entry.node) ?? []), entry]);
  }
  return record;
}
