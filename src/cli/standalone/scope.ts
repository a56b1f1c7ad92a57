// What a --standalone command may act on. It has the caller's credentials, so it must not serve anyone else's objects.

import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import type { ClusterJob } from "../../api/cluster-job.js";
import { NodeSetup } from "../../api/node-setup.js";
import { cronController } from "../../cron/controller.js";
import {
  type Controller,
  type EventReport,
  type Kind,
  type KubeObject,
  keyOf,
  type ObjectRef,
  type Stored,
} from "../../kit/index.js";
import { clusterJobController } from "../../run/controller/controller.js";
import type { RunEvent } from "../../run/status/events.js";
import { setupController } from "../../setup/controller/controller.js";

export interface Scope {
  /** What the user named. */
  target: ObjectRef & { uid: string };
  /** The target, or the runs that it is known to have. */
  runs: ClusterJob[];
  isDeletion?: boolean;
  /** A ClusterCronJob or NodeSetup that is being deleted or is gone, and whose finalizer the runs may have. */
  owner?: { kind: Kind; ref: ObjectRef };
}

/** The one namespace to watch. NodeSetups of all namespaces may share a taint, so with one of those there is none. */
export function namespaceOf({ target, owner }: Scope): string | undefined {
  return owner?.kind === NodeSetup ? undefined : target.namespace;
}

/** The controller still caches the other objects, since a run must see its rivals for a lock. */
function limit(
  controller: Controller,
  known: ObjectRef[],
  mayAct: (object: Stored<KubeObject>) => boolean,
): Controller {
  const keys = new Set(known.map(keyOf));
  return {
    ...controller,
    metrics: undefined,
    async reconcile(object, context) {
      if (!mayAct(object)) return;
      keys.add(keyOf(object.metadata));
      return controller.reconcile(object, context);
    },
    gone: async (ref, context) => (keys.has(keyOf(ref)) ? controller.gone?.(ref, context) : undefined),
  };
}

/** The operator only records an Event when it cannot write a run's record. A command's user would not see that. */
function runController(afterPass?: (run: ClusterJob) => void): Controller {
  const controller = clusterJobController();
  return {
    ...controller,
    async reconcile(run, context) {
      function record(event: EventReport): void {
        context.record(event);
        if (event.reason === ("RecordFailed" satisfies RunEvent["reason"])) context.log.warn(event.message);
      }
      const result = await controller.reconcile(run, { ...context, record });
      afterPass?.(run as ClusterJob);
      return result;
    },
  };
}

/** New controllers, which remember nothing of an earlier time as leader. */
export function controllersFor({ target, runs, owner }: Scope, afterPass?: (run: ClusterJob) => void): Controller[] {
  const ofRuns = limit(
    runController(afterPass),
    runs.map(({ metadata }) => metadata),
    // An owner's run that is not deleted yet would start further nodes.
    ({ metadata: { uid, deletionTimestamp, ownerReferences = [] } }) =>
      uid === target.uid || (deletionTimestamp !== undefined && ownerReferences.some(({ uid }) => uid === target.uid)),
  );
  if (!owner) return [ofRuns];
  const ofOwner = limit(
    owner.kind === ClusterCronJob ? cronController : setupController(),
    [owner.ref],
    ({ metadata }) => keyOf(metadata) === keyOf(owner.ref) && metadata.deletionTimestamp !== undefined,
  );
  return [ofRuns, ofOwner];
}
