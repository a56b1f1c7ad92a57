import {
  AWAITS_PAYLOAD_ANNOTATION,
  CRON_LABEL,
  NOTES_ANNOTATION,
  PINNED_NODES_ANNOTATION,
  SCHEDULED_AT_ANNOTATION,
  SEQUENCE_ANNOTATION,
  SETUP_LABEL,
  SETUP_RUN_ANNOTATION,
  STARTED_ANNOTATION,
  SUPERSEDED_ANNOTATION,
  TASK_FLAGS_ANNOTATION,
  TRIGGER_ANNOTATION,
  TRIGGER_NUMBER_ANNOTATION,
} from "./names.js";

const RUN_MARKS = new Set([
  AWAITS_PAYLOAD_ANNOTATION,
  CRON_LABEL,
  NOTES_ANNOTATION,
  PINNED_NODES_ANNOTATION,
  SETUP_LABEL,
  SETUP_RUN_ANNOTATION,
  SUPERSEDED_ANNOTATION,
  SCHEDULED_AT_ANNOTATION,
  SEQUENCE_ANNOTATION,
  STARTED_ANNOTATION,
  TASK_FLAGS_ANNOTATION,
  TRIGGER_ANNOTATION,
  TRIGGER_NUMBER_ANNOTATION,
]);

/** Drops the labels or annotations that record one run's own history. They would be false on a copy of that run. */
export function withoutRunMarks(entries: Record<string, string> = {}): Record<string, string> {
  return Object.fromEntries(Object.entries(entries).filter(([key]) => !RUN_MARKS.has(key)));
}
