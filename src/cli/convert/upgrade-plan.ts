import parseDuration from "parse-duration";
import type { LabelSelector, NodeLabelSelector } from "../../api/fields/node-selection.js";
import { DAYS } from "../../api/fields/window.js";
import { UserError } from "../../kit/index.js";
import { isEmptySelector } from "../input/check-spec.js";
import { runSpecFor } from "../input/file/manifest-file.js";
import { type Conversion, type Source, shapeAt, strategyFor } from "./conversion.js";
import type { Fields } from "./fields.js";
import { upgradePodOf } from "./upgrade-pod.js";

type Run = Conversion["run"];

// These are settings of the controller and not of a Plan. The values are those of its stock manifest.
const STOCK_DEADLINE_SECONDS = 900;
const STOCK_BACKOFF_LIMIT = 99;

const PLAN_LABEL = "plan.upgrade.cattle.io/";
const DAY_NAMES = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

const badValue = (path: string, value: unknown, advice: string) =>
  new UserError(`${path} cannot be ${JSON.stringify(value).slice(0, 60)}. ${advice}`);

/** Reads a Go duration, or a number of nanoseconds. 0 is the same as none. */
function secondsAt(fields: Fields, key: string): number | undefined {
  const value = fields.get<number | string>(key, {}) ?? 0;
  const text = typeof value === "number" || value === "0" ? `${value}ns` : value;
  if (!/^(\d{1,19}(\.\d{1,9})?(h|m|s|ms|us|ns)){1,6}$/.test(text)) {
    throw badValue(fields.pathOf(key), value, "Use a time with units, such as 90s or 1h30m.");
  }
  return Math.ceil((parseDuration(text) ?? 0) / 1000) || undefined;
}

function timeAt(window: Fields, key: string): string {
  const text = window.text(key) ?? window.missing(key);
  const [, hour, minute = "00", half] = /^(\d\d?)(?::([0-5]\d)(?::[0-5]\d)?)?([ap]m)?$/i.exec(text) ?? [];
  if (!hour || Number(hour) > (half ? 12 : 23)) throw badValue(window.pathOf(key), text, "Use a time such as 22:30.");
  const hours = half ? (Number(hour) % 12) + (half.toLowerCase() === "pm" ? 12 : 0) : Number(hour);
  return `${String(hours).padStart(2, "0")}:${minute}`;
}

function windowsOf({ spec, note }: Source): Run["windows"] {
  if (!spec.has("window")) return undefined;
  const window = spec.map("window");
  const days = (window.texts("days") ?? []).map((text) => {
    // Day 0 is Sunday.
    const index = /^[0-6]$/.test(text)
      ? (Number(text) + 6) % 7
      : DAY_NAMES.findIndex((name) => text.length > 1 && name.startsWith(text.toLowerCase()));
    const day = DAYS[index];
    if (!day) throw badValue(window.pathOf("days"), text, "Use days such as monday.");
    return day;
  });
  const [start, end] = [timeAt(window, "startTime"), timeAt(window, "endTime")];
  if (days.length === 0) note("spec.window names no days, so the window opens every day.");
  else if (end <= start) note("spec.window passes midnight. Its days are now the days on which it opens.");
  return [
    {
      days: days.length > 0 ? [...new Set(days)] : undefined,
      start,
      end,
      timeZone: window.text("timeZone") || undefined,
    },
  ];
}

function maintenanceOf({ spec, note }: Source): Run["maintenance"] {
  const cordon = spec.boolean("cordon");
  if (!spec.has("drain")) return cordon ? { cordon } : undefined;
  const drain = spec.map("drain");
  if (drain.boolean("ignoreDaemonSets") === false) {
    note("spec.drain.ignoreDaemonSets is false, but a drain here always leaves the pods of DaemonSets alone.");
  }
  if (drain.boolean("disableEviction")) {
    note("spec.drain.disableEviction has no equivalent: a drain here always evicts, and so obeys disruption budgets.");
  }
  const timeoutSeconds = secondsAt(drain, "timeout");
  if (!timeoutSeconds) note("spec.drain has no timeout, so the default of maintenance.drain.timeoutSeconds applies.");
  const keepsData = [drain.boolean("deleteLocalData"), drain.boolean("deleteEmptydirData")].includes(false);
  const podSelector = drain.get<LabelSelector>("podSelector", shapeAt("maintenance.drain.podSelector"));
  // As in kubectl, a negative grace period means the pod's own, and a timeout below 1 means none.
  const gracePeriod = drain.integer("gracePeriod") ?? -1;
  const skipWait = drain.integer("skipWaitForDeleteTimeout") ?? 0;
  return {
    drain: {
      timeoutSeconds,
      deleteEmptyDirData: !keepsData,
      force: drain.boolean("force"),
      podSelector: isEmptySelector(podSelector) ? undefined : podSelector,
      gracePeriodSeconds: gracePeriod < 0 ? undefined : gracePeriod,
      skipWaitForDeleteTimeoutSeconds: skipWait > 0 ? skipWait : undefined,
    },
  };
}

function selectorOf({ spec, metadata, note }: Source): NodeLabelSelector {
  const { matchLabels, matchExpressions = [] } =
    spec.get<NodeLabelSelector>("nodeSelector", shapeAt("nodeLabelSelector")) ?? {};
  for (const key of [...Object.keys(matchLabels ?? {}), ...matchExpressions.map(({ key }) => key)]) {
    if (key.startsWith(PLAN_LABEL)) note(`spec.nodeSelector tests the label ${key}, which a NodeSetup does not set.`);
  }
  // Users take a node out of a Plan with this label.
  const enabled = { key: PLAN_LABEL + metadata.name, operator: "NotIn" as const, values: ["disabled"] };
  return { ...(matchLabels && { matchLabels }), matchExpressions: [...matchExpressions, enabled] };
}

/** A system-upgrade-controller Plan as a NodeSetup. */
export function convertPlan(source: Source): Conversion {
  const { spec, metadata, note } = source;
  if (!metadata.name) throw new UserError("metadata.name is missing. Add it.");
  const deadline = spec.integer("jobActiveDeadlineSecs") ?? -1;
  const activeDeadlineSeconds = deadline < 0 ? STOCK_DEADLINE_SECONDS : deadline || undefined;
  const guessed = deadline < 0 ? "backoffLimit, activeDeadlineSeconds" : "backoffLimit";
  note(`${guessed} and imagePullPolicy are guesses: they are the controller's stock settings.`);

  // The controller copies a Plan's labels and annotations to its pods.
  const [labels, annotations] = [metadata.labels, metadata.annotations].map((map) => {
    const entries = Object.entries(map ?? {}).filter(([key]) => !key.includes("cattle.io/"));
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  });
  const template = { metadata: (labels || annotations) && { labels, annotations }, spec: upgradePodOf(source) };
  const run = runSpecFor({ backoffLimit: STOCK_BACKOFF_LIMIT, activeDeadlineSeconds, template });

  const concurrency = spec.integer("concurrency") ?? 0;
  const size = Math.max(concurrency, 1);
  const soakSeconds = secondsAt(spec, "postCompleteDelay");
  run.strategy = strategyFor(size, soakSeconds);
  if (soakSeconds) note("spec.postCompleteDelay becomes soakSeconds, a wait after each batch.");
  run.failureStrategy = "exit";
  run.nodeLabelSelector = selectorOf(source);
  run.windows = windowsOf(source);
  run.maintenance = maintenanceOf(source);
  if (spec.boolean("exclusive")) {
    run.lockName = "exclusive-upgrade";
    note("spec.exclusive becomes lockName, which orders whole rollouts, and only within one namespace.");
  }
  if (spec.has("prepare")) {
    if (run.maintenance) note("spec.prepare now runs after the node is cordoned or drained, not before.");
    note("If spec.prepare waits for another Plan, as k3s-upgrade's does, remove it and apply the NodeSetups in turn.");
  }
  note("Nodes that the Plan has upgraded run once more. If the task reboots its node, add maintenance.awaitReboot.");

  const idle = concurrency < 1 ? "concurrency" : !spec.has("nodeSelector") && "nodeSelector";
  if (idle) note(`Without spec.${idle} a Plan runs on no node, so the NodeSetup is suspended.`);
  // A Plan applies its concurrency and window to nodes that join, too.
  return { run, setup: { suspend: idle ? true : undefined, newNodes: { maxAgeSeconds: 0 } } };
}
