// A run's health checks and hooks, as data and as text.

import type { ClusterJob } from "../../api/cluster-job.js";
import type { CheckState } from "../../api/fields/health.js";
import type { Hook, HookCall } from "../../api/fields/hooks.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { MARKS, type State } from "./states.js";
import { awaitsRetry } from "./wording.js";

export interface CheckReport {
  name: string;
  /** Waiting before its first round. Healthy and Unknown are only in a plan. */
  state: CheckState["state"] | "Waiting" | "Healthy" | "Unknown";
  message?: string;
}

export interface HookReport extends Pick<Hook, "name" | "events"> {
  calls: Pick<HookCall, "event" | "attempt" | "group" | "state" | "message">[];
}

/** A line of text, and the node state whose mark and colour it has. */
interface StateLine {
  state: State;
  text: string;
}

const LOOKS: Record<CheckReport["state"], { state: State; words: string }> = {
  Waiting: { state: "Waiting", words: "not checked yet" },
  Unknown: { state: "Waiting", words: "not checked" },
  Checking: { state: "Running", words: "being checked" },
  Holding: { state: "Running", words: "healthy, but not yet for holdSeconds" },
  Healthy: { state: "Succeeded", words: "healthy" },
  Passed: { state: "Succeeded", words: "passed" },
  Unhealthy: { state: "Failed", words: "unhealthy" },
};

/** Each check as of its latest round. Undefined for a run without checks. */
export function reportOfChecks(run: ClusterJob): CheckReport[] | undefined {
  const latest = awaitsRetry(run) ? undefined : run.status?.progress?.health?.checks;
  return run.spec.healthChecks?.map(({ name }) => {
    const { state = "Waiting", message } = latest?.find((check) => check.name === name) ?? {};
    return { name, state, message };
  });
}

/** Undefined for a run without hooks. */
export function reportOfHooks({ spec, status }: ClusterJob): HookReport[] | undefined {
  return spec.hooks?.map(({ name, events }) => ({
    name,
    events,
    calls: (status?.hooks ?? [])
      .filter((call) => call.name === name)
      // A Pending call's message is the one that the hook is told, and says nothing about the hook.
      .map(({ event, attempt, group, state, message }) => ({
        event,
        attempt,
        group,
        state,
        message: state === "Failed" ? message : undefined,
      })),
  }));
}

function lineOf(state: State, text: string, detail: string | undefined): StateLine {
  return { state, text: sanitizeLine(`${MARKS[state]} ${text}${detail ? `: ${detail}` : ""}`) };
}

export function checkLines(run: ClusterJob): StateLine[] {
  return (reportOfChecks(run) ?? []).map(({ name, state, message }) =>
    lineOf(LOOKS[state].state, `Health check ${name}: ${LOOKS[state].words}`, message),
  );
}

/** The calls that are under way or have failed. */
export function hookLines({ spec, status }: ClusterJob): StateLine[] {
  return (status?.hooks ?? []).flatMap(({ name, event, attempt, state, message }) => {
    const call = `Hook ${name}, for ${event}${attempt === spec.attempt ? "" : ` in attempt ${attempt}`}`;
    if (state === "Pending") return lineOf("Running", call, "not ended yet");
    return state === "Failed" ? lineOf("Failed", `${call}: failed`, message) : [];
  });
}

export function healthLines(run: ClusterJob): string[] {
  return [...checkLines(run), ...hookLines(run)].map(({ text }) => text);
}
