// The pods of probes and hooks. They are children of the run, but belong to no node.

import type { SidePod } from "../../api/fields/side-pod.js";
import { OS_LABEL } from "../../nodes/selection.js";
import type { Role } from "./child-identity.js";
import { ownedMetadata } from "./child-manifest.js";
import type { Child, PodView } from "./child-view.js";
import {
  type Manifest,
  type Refusal,
  requestCreate,
  type StartRequest,
  type TaskFacts,
  type TaskSpec,
} from "./task.js";

type SideRole = Extract<Role, "probe" | "hook">;

/** What is known about a run's side pods. */
export interface SideFacts extends Pick<TaskFacts, "warningAbout" | "now"> {
  sidePods: readonly PodView[];
  /** By subject. */
  createRefusals: ReadonlyMap<string, Refusal>;
}

interface NewSidePod {
  owner: TaskSpec["owner"];
  attempt: number;
  role: SideRole;
  /** What the pod is for. It stands where other children have their node, and has a colon, which no node name has. */
  subject: string;
  try: number;
  pod: SidePod;
}

const NOBODY = 65534;

// Without a limit, a hook that hangs would never be tried again or reported.
const LONGEST_TRY_SECONDS = 600;

export function isSidePod(child: Child): child is PodView {
  return child.role === "probe" || child.role === "hook";
}

/** It meets the restricted Pod Security level. */
function manifestOf({ owner, attempt, role, subject, try: tryIndex, pod }: NewSidePod): Manifest {
  const { serviceAccountName, imagePullSecrets, ...container } = pod;
  const identity = { run: owner.name, runUid: owner.uid, node: subject, attempt, role, try: tryIndex };
  const isHook = role === "hook";
  return {
    kind: "Pod",
    // A probe that is lost is simply run again, so it needs no finalizer.
    metadata: ownedMetadata(identity, owner, isHook),
    spec: {
      restartPolicy: "Never",
      activeDeadlineSeconds: LONGEST_TRY_SECONDS,
      serviceAccountName,
      imagePullSecrets,
      automountServiceAccountToken: serviceAccountName ? undefined : false,
      nodeSelector: { [OS_LABEL]: "linux" },
      securityContext: { runAsNonRoot: true, runAsUser: NOBODY, seccompProfile: { type: "RuntimeDefault" } },
      containers: [
        {
          ...container,
          name: role,
          // A hook's output stays out of status, since it may show a secret address.
          terminationMessagePolicy: isHook ? "File" : "FallbackToLogsOnError",
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
        },
      ],
    },
  };
}

/** Asks for the pod, unless the API server has just refused it. */
export function requestSidePod(pod: NewSidePod, { createRefusals, now }: SideFacts): StartRequest {
  return requestCreate(pod.subject, () => manifestOf(pod), createRefusals.get(pod.subject), now);
}

/** Why a pod has not started or ended, if anything says. */
export function describeObstacle(pod: PodView, { warningAbout }: SideFacts): string | undefined {
  const obstacle = pod.obstacle ?? (pod.started ? undefined : warningAbout(pod));
  return obstacle && `${obstacle.reason}: ${obstacle.message}`;
}

export function describeFailure({ end }: PodView): string {
  const exit = end?.exitCode === undefined ? "" : `It exited with ${end.exitCode}. `;
  return `${exit}${end?.message ?? ""}`.trim() || "Its pod was ended.";
}
