// Waiting for what a run leaves behind once it has ended or is deleted.

import { setTimeout as sleep } from "node:timers/promises";
import type { ClusterJob } from "../../api/cluster-job.js";
import { RUN_LABEL } from "../../api/names.js";
import { sanitizeForTerminal } from "../../kit/commands/sanitize.js";
import { type Client, delayAfter, isOutcomeUnknown, Job, messageOf, Pod } from "../../kit/index.js";
import { runLabelValue } from "../../run/task/child-identity.js";
import { type Child, viewJob, viewPod } from "../../run/task/child-view.js";
import { ignoreUnavailable } from "./errors.js";

const QUIET_MS = 3000;
const BETWEEN_LOOKS = { firstMs: 50, longestMs: 1000 };

export interface Wait {
  /** Completes "Waiting for". */
  what: string;
  /** The rest of the message, from its first punctuation mark. It may change while `what` stays. */
  detail?: string;
}

/** Calls `look` until it finds nothing to wait for. A wait that takes long is named on standard error, once. */
export async function waitUntilDone(look: () => Promise<Wait | undefined>, signal: AbortSignal): Promise<void> {
  let current = { what: "", sayAt: Infinity };
  for (let looks = 1; ; looks++) {
    const wait = await look().catch((error): Wait => {
      if (!isOutcomeUnknown(error)) throw error;
      return { what: "the API server", detail: `: ${messageOf(error)}` };
    });
    if (!wait) return;
    const { what, detail = "." } = wait;
    if (what !== current.what) current = { what, sayAt: Date.now() + QUIET_MS };
    if (Date.now() >= current.sayAt) {
      console.error(sanitizeForTerminal(`Waiting for ${what}${detail}`));
      current.sayAt = Infinity;
    }
    await sleep(delayAfter(looks, BETWEEN_LOOKS), undefined, { signal }).catch(() => signal.throwIfAborted());
  }
}

/** The Jobs and pods of these runs of one namespace, as far as the user may list them. */
export async function childrenOf(client: Client, runs: ClusterJob[]): Promise<Child[]> {
  const [first] = runs;
  if (!first) return [];
  const labelSelector = `${RUN_LABEL} in (${runs.map(({ metadata }) => runLabelValue(metadata.name))})`;
  const selection = { namespace: first.metadata.namespace, labelSelector };
  const jobs = (await client.list(Job, selection).catch(ignoreUnavailable)) ?? [];
  const pods = (await client.list(Pod, selection).catch(ignoreUnavailable)) ?? [];
  return [...jobs.map((job) => viewJob(job, 0)), ...pods.map((pod) => viewPod(pod, 0))].filter(
    ({ genuine, runUid }) => genuine && runs.some(({ metadata }) => metadata.uid === runUid),
  );
}
