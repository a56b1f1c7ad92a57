import { clusterJobController } from "../../../src/run/controller/controller.js";
import { setupController } from "../../../src/setup/controller/controller.js";
import { SECOND } from "../../../src/time/instants.js";
import { fateOf } from "../cluster/fates.js";
import { garbageCollector, jobController } from "../cluster/job-controller.js";
import { kubelets } from "../cluster/kubelets.js";
import { isChild, isDeleting, isReady, TASK } from "../cluster/store.js";
import { Simulation } from "../simulation.js";
import { checkAllSetUp, checkCreate, checkNodeWrite, checkRest, checkTaskStart } from "./checks.js";
import { addWorkload, approve, change, createMissingSetups, DISTURBANCES } from "./disturbances.js";
import { SetupHistory } from "./history.js";
import {
  currentScript,
  jobTemplateOf,
  NODE_NAMES,
  randomNode,
  randomSpec,
  scriptOf,
  setupOf,
  TAINTS,
} from "./specs.js";

function* runCollector({ store }) {
  for (const run of store.list("ClusterJob")) {
    const [{ name, uid }] = run.metadata.ownerReferences;
    if (store.get("NodeSetup", name)?.metadata.uid !== uid && !isDeleting(run)) yield { act: () => store.delete(run) };
  }
}

/** In the calm, someone brings every node back and gives every approval. */
function* caretaker(world) {
  const { store, machines } = world;
  for (const node of store.list("Node")) {
    if (!isReady(node) && !machines.rebootOf(node)) yield { act: () => machines.setReady(node, true) };
  }
  for (const run of store.list("ClusterJob")) {
    if (run.status?.reason === "AwaitingApproval" && !run.spec.approvedGroupCount && !isDeleting(run)) {
      yield { act: () => approve(run, world) };
    }
  }
}

const ACTORS = [
  jobController,
  garbageCollector,
  runCollector,
  kubelets,
  ({ machines }) => machines.moves(),
  ({ controller }) => controller.moves(),
];

/** One or two NodeSetups, with the real controllers of both NodeSetup and ClusterJob. */
export class SetupWorld extends Simulation {
  actors = ACTORS;
  disturbances = DISTURBANCES;
  checks = { create: checkCreate, nodeWrite: checkNodeWrite, taskStart: checkTaskStart };
  policies = { inject: [] };
  history = new SetupHistory(this);
  /** By name: each NodeSetup as it is in Git. */
  manifests = new Map();

  constructor(options) {
    super(options, () => [clusterJobController(), setupController()]);
    const { dice, store } = this;
    this.turbulence = dice.pick([0, 0.05, 0.1, 0.25]);
    this.failureRate = dice.pick([0, 0.1, 0.3]);
    const taints = { one: dice.maybe(0.8, TAINTS[0]), ...dice.maybe(0.4, { two: dice.pick([TAINTS[0], ...TAINTS]) }) };
    for (const [name, taint] of Object.entries(taints))
      this.manifests.set(name, setupOf(name, randomSpec(name, taint, dice)));
    this.taints = [...new Set(Object.values(taints))].filter(Boolean);
    for (const name of NODE_NAMES.slice(0, dice.between(0, 3)))
      addWorkload(store.create(randomNode(name, [], this)), this);
    this.now += 3600 * SECOND;
    createMissingSetups(this);
    store.watchers.push((change) => this.#chooseFate(change));
    store.watchers.push((change) => this.controller.receive(change));
  }

  /** A time of disturbances, a calm that must bring rest, and then a retry that must set up every node. */
  async live(): Promise<void> {
    const { dice } = this;
    this.restartController();
    const rate = dice.pick([0.02, 0.04, 0.1]);
    for (let left = dice.between(10, 45), steps = 0; left > 0 && steps < 2000; steps++) {
      const patience = dice.pick([1, 10, 60, 600]) * SECOND;
      if (!dice.chance(rate) && (await this.step(patience))) continue;
      this.disturb();
      left--;
    }
    this.actors = [...ACTORS, caretaker];
    for (const name of this.manifests.keys()) change(name, { spec: { suspend: false } }, this);
    await this.settle(Infinity);
    createMissingSetups(this);
    await this.settle(Infinity);
    checkRest(this);

    this.log(() => "! nothing fails any more");
    Object.assign(this, { turbulence: 0, mendedAt: this.now });
    this.now += SECOND;
    for (const [name, manifest] of this.manifests) {
      if (currentScript(manifest) === "bad") change(name, { template: { jobTemplate: jobTemplateOf("first") } }, this);
      change(name, { template: { skipNodes: undefined } }, this);
      change(name, { retry: "last" }, this);
    }
    await this.settle(Infinity);
    checkRest(this);
    checkAllSetUp(this);
  }

  #chooseFate({ object, previous }): void {
    if (previous || object.kind !== "Pod" || !isChild(object)) return;
    const fate = fateOf(object, this)[TASK];
    if (this.mendedAt) Object.assign(fate, { exitCode: 0, pullsFor: 0 });
    if (scriptOf(object.spec) === "bad") Object.assign(fate, { exitCode: 1, exitCodeOnStop: 143 });
  }
}
