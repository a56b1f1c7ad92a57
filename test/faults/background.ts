import { setTimeout as sleep } from "node:timers/promises";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { RESULT_FINALIZER, RUN_LABEL } from "../../src/api/names.js";
import { Job, Pod } from "../../src/kit/core/builtins.js";
import { ApiError, ConnectionError } from "../../src/kit/core/errors.js";
import { checkStatus } from "../support/status-invariants.js";

const isPassing = (error) => error instanceof ConnectionError || error instanceof ApiError;

/** Repeats the chores, through restarts of the API server. The returned function stops that, and throws what they threw. */
export function keepDoing(chores) {
  let stopped = false;
  let failure: unknown;
  async function repeat() {
    while (!stopped) {
      for (const chore of chores) {
        await chore().catch((error) => {
          if (!isPassing(error)) failure ??= error;
        });
      }
      await sleep(250);
    }
  }
  const repeating = repeat();
  return async () => {
    stopped = true;
    await repeating;
    if (failure) throw failure;
  };
}

export async function checkEveryStatus(client) {
  for (const { status } of await client.list(ClusterJob)) if (status?.phase) checkStatus(status);
}

const hasFinished = ({ status }) =>
  ["Succeeded", "Failed"].includes(status.phase) ||
  status.conditions?.some(({ type, status }) => ["Complete", "Failed"].includes(type) && status === "True");

/** Deletes two in three finished children. `sweptEarly` counts those that the controller had yet to let go. */
export function createSweeper(client, dice) {
  const seen = new Set();
  const sweptEarly = { Job: 0, Pod: 0 };
  async function sweep() {
    for (const kind of [Job, Pod]) {
      const children = await client.list(kind, { labelSelector: RUN_LABEL });
      for (const { metadata } of children.filter(hasFinished)) {
        if (seen.has(metadata.uid) || metadata.deletionTimestamp) continue;
        seen.add(metadata.uid);
        if (!dice.chance(2 / 3)) continue;
        await client.delete(kind, metadata, { uid: metadata.uid, propagationPolicy: "Background" });
        if (metadata.finalizers?.includes(RESULT_FINALIZER)) sweptEarly[kind.kind]++;
      }
    }
  }
  return { sweep, sweptEarly };
}
