// The promise "recorded": a result is stored only after its entry, unless the record cannot be written.
import assert from "node:assert/strict";
import { decodePage } from "../../../src/run/controller/records/pages.js";
import { SECOND } from "../../../src/time/instants.js";
import { isDeleting, isNamespaceDeleted, ownerUid, RECORD } from "../cluster/store.js";
import { identityOf } from "../history.js";

const PATIENCE = 30 * SECOND;

/** What every container of this pod prints. */
export const logOf = (pod) => `on ${identityOf(pod).node}\n`;

const keyOf = (runUid, { attempt, node }) => `${runUid} ${attempt} ${node}`;
const outcomeOf = ({ state, reason, exitCode } = {}) => `${state} ${reason} ${exitCode}`;

export class RecordChecks {
  #entries = new Map();
  /** By the run's UID: `{ since, isRefusal }`, from a failed write of its record until one succeeds. */
  #outages = new Map();
  /** By key: the results that were stored in an outage. */
  #owed = new Map();

  constructor(private readonly world) {
    world.store.watchers.push(({ object }) => object.kind === RECORD && this.#read(object));
  }

  noteAnswer({ kind, body }, error) {
    if (kind !== RECORD || !body) return;
    const uid = ownerUid(body);
    if (!error) return void this.#outages.delete(uid);
    const { since = this.world.now, isRefusal } = this.#outages.get(uid) ?? {};
    this.#outages.set(uid, { since, isRefusal: isRefusal || [403, 422].includes(error.code) });
  }

  checkStored(run, node, result) {
    if (isDeleting(run)) return;
    const { now } = this.world;
    const key = keyOf(run.metadata.uid, { attempt: run.status.attempt, node });
    const outage = this.#outages.get(run.metadata.uid);
    this.#owed.delete(key);
    if (outage?.isRefusal || now >= outage?.since + PATIENCE) this.#owed.set(key, { run, node, result, at: now });
    else assert.equal(outcomeOf(this.#entries.get(key)), outcomeOf(result), `recorded: ${node} has its entry`);
  }

  /** Entries that could not be written are kept in memory only, so a restart loses them. */
  checkCaughtUp() {
    const { store, restartedAt } = this.world;
    for (const [key, { run, node, result, at }] of this.#owed) {
      if (restartedAt >= at || isNamespaceDeleted(store) || !store.get("ClusterJob", run.metadata.name)) continue;
      assert.equal(outcomeOf(this.#entries.get(key)), outcomeOf(result), `recorded: ${node} has its entry in the end`);
      this.world.count("entry written after its result");
    }
  }

  /** A run of the model fits on one page. */
  #read(page) {
    const { entries, outputs } = decodePage(page);
    const keys = entries.map((entry) => keyOf(ownerUid(page), entry));
    assert.equal(new Set(keys).size, keys.length, "recorded: one entry for each node and attempt");
    for (const [index, entry] of entries.entries()) {
      const { node, start = entry.end, end, logs = [] } = entry;
      assert.ok(start <= end, `recorded: ${node} ends after it starts`);
      for (const { hash } of logs) assert.equal(outputs[hash], `on ${node}\n`, `recorded: ${node} has its own output`);
      if (logs.length > 0) this.world.count("output recorded");
      this.#entries.set(keys[index], entry);
    }
  }
}
