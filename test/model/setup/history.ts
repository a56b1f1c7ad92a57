import { CHILD_ANNOTATIONS, SETUP_LABEL } from "../../../src/api/names.js";
import { isMeantFor } from "../../../src/api/pinned-nodes.js";
import { resultsByNode } from "../../support/status-invariants.js";
import { bootIdOf, exitOf, isChild, taskRunOf } from "../cluster/store.js";
import { identityOf } from "../history.js";
import { currentScript, isGated, scriptOfRun } from "./specs.js";

const STOPS = ["CanaryFailed", "FailureLimitReached", "Cancelled"];

/** A pod can start on a node that was recreated after the pod was made. No controller can prevent that. */
export const isForNode = (pod, nodeUid) => pod.metadata.annotations[CHILD_ANNOTATIONS.nodeUid] === nodeUid;

/** What really happened, kept apart from the records that the controller writes. */
export class SetupHistory {
  /** By run name: its last spec. */
  specs = new Map();
  /** By run name: its `setup`, `script`, `isGated`, when it was made and when it stopped. */
  runs = new Map();
  /** By node UID: when it joined, booted and got its first workload, and when each taint was last removed. */
  nodes = new Map();
  /** One for each run and node on which a task began (it has a `pod`) or that the run counted as `failed`. */
  visits = [];
  /** Each `{ setup, what, at }` is something that a person did to a NodeSetup. */
  requests = [];

  constructor(private readonly world) {
    world.store.watchers.push(({ object, previous, gone }) => {
      if (object.kind === "Node") this.#recordNode(object, previous);
      else if (object.kind === "NodeSetup") this.#recordSetup(object, previous);
      else if (object.kind === "ClusterJob") this.#recordRun(object, previous);
      else if (object.kind === "Pod" && !gone) this.#recordPod(object);
    });
  }

  visitsTo({ metadata }, setup) {
    return this.visits.filter(({ nodeUid, run }) => nodeUid === metadata.uid && run.setup === setup);
  }

  tasksOn(node, setup) {
    return this.visitsTo(node, setup).filter(({ pod }) => pod);
  }

  noteRequest(setup, what) {
    this.requests.push({ setup, what, at: this.world.now });
  }

  requestsSince(since, setup, ...whats) {
    return this.requests.filter((each) => each.setup === setup && whats.includes(each.what) && each.at >= since);
  }

  // The modelled API server reports these two for the checks of a single run.
  noteAboutNode() {}
  storedResult() {}

  #visit(nodeUid, run) {
    const known = this.visits.find((visit) => visit.nodeUid === nodeUid && visit.run === run);
    if (!known) this.visits.push({ nodeUid, run });
    return known ?? this.visits.at(-1);
  }

  #recordNode(node, previous) {
    const { now } = this.world;
    if (!previous) return this.nodes.set(node.metadata.uid, { joinedAt: now, boots: [], untaintedAt: {} });
    const life = this.nodes.get(node.metadata.uid);
    if (bootIdOf(node) !== bootIdOf(previous)) life.boots.push(now);
    for (const { key } of previous.spec.taints) life.untaintedAt[key] = now;
  }

  #recordSetup(setup, previous) {
    if (!previous) this.noteRequest(setup.metadata.name, "create");
    else if (currentScript(setup) !== currentScript(previous)) this.noteRequest(setup.metadata.name, "edit");
  }

  #recordRun(object, previous) {
    const { metadata, spec, status } = object;
    const { store, now } = this.world;
    this.specs.set(metadata.name, spec);
    if (!previous) {
      const setup = metadata.labels[SETUP_LABEL];
      this.runs.set(metadata.name, { setup, script: scriptOfRun(spec), isGated: isGated(object), createdAt: now });
    }
    if (status === previous?.status) return;
    const run = this.runs.get(metadata.name);
    const reason = status.progress?.stop?.reason;
    // A canary that was only skipped says nothing about the revision.
    const isUntried = reason === "CanaryFailed" && status.nodeCounts.failed === 0;
    if (STOPS.includes(reason) && !isUntried) run.stoppedAt ??= now;
    for (const [name, { state }] of resultsByNode(status)) {
      const { uid } = store.get("Node", name)?.metadata ?? {};
      if (state === "Failed" && uid && isMeantFor(object, { name, uid })) this.#visit(uid, run).failed = true;
    }
  }

  #recordPod(pod) {
    const { store, now } = this.world;
    if (!isChild(pod)) {
      this.nodes.get(store.get("Node", pod.spec.nodeName).metadata.uid).inUseSince ??= now;
      return;
    }
    const { nodeUid } = taskRunOf(pod) ?? {};
    if (!nodeUid || !isForNode(pod, nodeUid)) return;
    Object.assign(this.#visit(nodeUid, this.runs.get(identityOf(pod).run)), {
      pod,
      succeeded: exitOf(pod)?.exitCode === 0,
    });
  }
}
