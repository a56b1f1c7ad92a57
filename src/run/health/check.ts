import type { CheckState, HealthCheck } from "../../api/fields/health.js";
import { hashOf } from "../../api/hash.js";
import { SECOND } from "../../time/instants.js";
import { cutMessage } from "../status/messages.js";
import type { CheckFacts, CheckUpdate } from "./facts.js";
import { followProbe } from "./probe.js";
import { followWorkloads } from "./workloads.js";

interface Round {
  number: number;
  /** What status has of the checks. It may be of an earlier round, or from before an edit. */
  stored: readonly CheckState[];
  /** Undefined while one of the run's nodes is Running. */
  idleSince?: number;
}

const MESSAGE_LENGTH = 512;

/** Judges one check in a round. An edit of what it looks at begins it afresh, with a full timeout. */
export function followCheck(
  check: HealthCheck,
  round: Round,
  known: Omit<CheckFacts, "check" | "timeoutAt">,
): CheckUpdate & { timedOut: boolean } {
  const { name, probe, workloads = {}, timeoutSeconds } = check;
  const id = hashOf(known.task.attempt, round.number, name, JSON.stringify(probe ?? workloads));
  const stored = round.stored.find((each) => each.id === id) ?? { name, id, state: "Checking", since: known.now };
  // A check that has passed, and waits for the others, gets a full timeout if it falls sick again.
  const since = stored.state === "Passed" ? known.now : stored.since;
  const timeoutAt = Math.max(since, round.idleSince ?? Infinity) + timeoutSeconds * SECOND;
  const facts = { ...known, check, timeoutAt };
  const update = probe ? followProbe(probe, stored, facts) : followWorkloads(workloads, stored, facts);
  const next = {
    ...update.next,
    since: update.next.state === "Passed" ? stored.since : since,
    message: cutMessage(update.next.message, MESSAGE_LENGTH),
  };
  return { ...update, next, timedOut: (update.unhealthyAt ?? -Infinity) >= timeoutAt };
}
