import type { ClusterJob } from "../../../api/cluster-job.js";
import { DEFAULT_OUTPUT } from "../../../api/fields/output.js";
import { type Client, isForbidden, isNotFound, messageOf } from "../../../kit/index.js";
import { type RunRecord, readRecord } from "../../../run/controller/records/pages.js";
import { type Entry, MISSING_OUTPUT } from "../../../run/records/entry.js";
import { Loss } from "./loss.js";
import type { Task } from "./selection.js";
import type { LogName } from "./sources.js";

const CUT = {
  TailBytes: "the record has only the end of the log, as output.tailBytes says",
  Running: "the record has only what the task had printed before it was stopped",
};

/** By version of the run. Entries are written before status, so a record that is read later has all of that version's. */
const records = new WeakMap<ClusterJob, Promise<RunRecord | string>>();

/** The run's record, or why it cannot be read. */
export function cachedRecordOf(client: Client, run: ClusterJob): Promise<RunRecord | string> {
  const record =
    records.get(run) ??
    readRecord(client, run).catch((error) => {
      // The installation is older than records.
      if (isNotFound(error)) return { entries: new Map(), outputs: new Map() };
      return isForbidden(error)
        ? "you may not list ClusterJobRecords"
        : `its record is unreadable: ${messageOf(error)}`;
    });
  records.set(run, record);
  return record;
}

interface RecordedOutput {
  entry?: Entry;
  logs: (LogName & { text: string; ofTask: boolean; loss?: Loss })[];
  /** Why logs are absent. */
  lack?: string;
  /** The record would have the output if a container had started. */
  nothingRan?: boolean;
}

export async function recordedOutput(client: Client, node: string, task: Task): Promise<RecordedOutput> {
  const { run, result, attempt } = task;
  if (result.state === "Running") return { logs: [] };
  const record = await cachedRecordOf(client, run);
  if (typeof record === "string") return { logs: [], lack: record };
  const entry = record.entries.get(node)?.findLast((each) => each.attempt === (attempt ?? each.attempt));
  if (!entry) return { logs: [] };

  let lack = entry.missing && MISSING_OUTPUT[entry.missing];
  const logs = (entry.logs ?? []).flatMap(({ role, container, main = false, hash, cut }) => {
    const text = record.outputs.get(hash);
    if (text === undefined) lack = MISSING_OUTPUT.OverBudget;
    const loss = cut && new Loss(CUT[cut]);
    const name = { node, container, main, isVerify: role === "verify" };
    return text === undefined ? [] : { ...name, text, ofTask: role === "task", loss };
  });
  if (entry.logs || lack) return { entry, logs, lack };
  const { keep } = run.spec.output ?? DEFAULT_OUTPUT;
  const isKept = keep === "All" || (keep === "Failed" && entry.state !== "Succeeded");
  // An exit code shows that something ran, even if no pod was left to read when the node failed.
  if (entry.start === undefined || (isKept && entry.exitCode === undefined)) return { entry, logs, nothingRan: true };
  return { entry, logs, lack: isKept ? MISSING_OUTPUT.Gone : `output.keep is ${keep}` };
}
