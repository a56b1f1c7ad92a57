import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished, vi } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { RESULT_FINALIZER, RUN_LABEL } from "../../src/api/names.js";
import { Informer } from "../../src/kit/cache/informer.js";
import { Job, Pod } from "../../src/kit/core/builtins.js";
import { ApiError, ConnectionError } from "../../src/kit/core/errors.js";
import { defineSource } from "../../src/kit/index.js";
import { checkStatus } from "../support/status-invariants.js";

const isPassing = (error) => error instanceof ConnectionError || error instanceof ApiError;

/** Repeats a request through a restart of the API server. */
export const persist = (request) => vi.waitFor(request, { timeout: 90_000, interval: 100 });

/** Shows `see` every version of these objects, and the store of them all. If it throws, the test fails at its end. */
export async function watchEvery(client, kind, selection, see) {
  const informer = new Informer(client, defineSource(kind, selection), { backoff: { firstMs: 100, longestMs: 1000 } });
  let failure: unknown;
  informer.onChange(async (next) => {
    try {
      if (next) await see(next, informer.store);
    } catch (error) {
      if (!isPassing(error)) failure ??= error;
    }
  });
  const stopping = new AbortController();
  onTestFinished(() => {
    stopping.abort();
    if (failure) throw failure;
  });
  await informer.start(stopping.signal);
  return informer.store;
}

/** Resolves with the store of all runs. */
export const checkEveryStatus = (client) =>
  watchEvery(client, ClusterJob, {}, ({ status }) => status?.phase && checkStatus(status));

const hasFinished = ({ status }) =>
  ["Succeeded", "Failed"].includes(status.phase) ||
  status.conditions?.some(({ type, status }) => ["Complete", "Failed"].includes(type) && status === "True");

/** Deletes two in three finished children. Resolves with counts of those that the controller had yet to let go. */
export async function sweepChildren(client, { dice, hits }) {
  const seen = new Set();
  const sweptEarly = { Job: 0, Pod: 0 };
  for (const kind of [Job, Pod]) {
    await watchEvery(client, kind, { labelSelector: RUN_LABEL }, async (child, store) => {
      if (!hasFinished(child) || seen.has(child.metadata.uid)) return;
      seen.add(child.metadata.uid);
      if (!dice.chance(2 / 3)) return;
      await sleep(dice.between(0, 250));
      const { metadata } = store.get(child.metadata) ?? {};
      if (metadata?.uid !== child.metadata.uid || metadata.deletionTimestamp) return;
      await client.delete(kind, metadata, { uid: metadata.uid, propagationPolicy: "Background" });
      if (!metadata.finalizers?.includes(RESULT_FINALIZER)) return;
      sweptEarly[kind.kind]++;
      hits.onChild("swept child", metadata.namespace);
    });
  }
  return sweptEarly;
}
