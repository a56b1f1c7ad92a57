import { clusterJobController } from "../../src/run/controller/controller.js";
import { nodeSource } from "../../src/run/controller/sources.js";
import { SECOND } from "../../src/time/instants.js";
import { countRace, waitsForRoom } from "./checks/availability.js";
import { checkNodeWrite, checkTaskStart } from "./checks/maintenance.js";
import { RecordChecks } from "./checks/records.js";
import { checkResults } from "./checks/results.js";
import { checkCreate } from "./checks/start.js";
import { checkDecision, checkEnd, checkStandstill, heldPods } from "./checks/waits.js";
import { randomPolicies } from "./cluster/admission.js";
import { applications, appOf, breakApp, createApp } from "./cluster/application.js";
import { garbageCollector, jobController, namespaceController } from "./cluster/job-controller.js";
import { kubelets } from "./cluster/kubelets.js";
import { exitOf, isLeftCordoned, TASK } from "./cluster/store.js";
import { scheduleWorkload, workloads } from "./cluster/workloads.js";
import { disturbancesOf, edit, randomInterruption, randomSoakOutage, repairNodes } from "./disturbances.js";
import { History, identityOf } from "./history.js";
import { Simulation } from "./simulation.js";
import { NODE_NAMES, randomNode, randomRun } from "./specs.js";

/** Each yields what it could do next, as `{ at, act }`. Without `at`, it could do so at once. */
const ACTORS = [
  jobController,
  garbageCollector,
  namespaceController,
  kubelets,
  heldPods,
  workloads,
  applications,
  ({ machines }) => machines.moves(),
  ({ controller }) => controller.moves(),
];

const LONG_WAIT = 7200 * SECOND;

const mayRunMore = ({ status }) => status?.phase !== "Completed";

/** One or two ClusterJobs, and the checks of their promises. */
export class World extends Simulation {
  checks = { create: checkCreate, nodeWrite: checkNodeWrite, taskStart: checkTaskStart, standstill: checkStandstill };
  quotaFull = false;
  /** "run/node", for each node whose stored result is Succeeded. */
  succeeded = new Set();
  /** The UIDs of the Jobs on which the Job controller has had its chance to err. */
  staleJobs = new Set();

  constructor({ seed, maintenance, isRace, makesExcessPods, coverage, trace }) {
    super({ seed, coverage, trace }, () => [clusterJobController()]);
    this.maintenance = maintenance;
    this.isRace = isRace;
    this.makesExcessPods = makesExcessPods;
    this.disturbances = disturbancesOf(this);
    const { dice } = this;
    this.actors = [...ACTORS, maintenance ? randomInterruption(dice) : randomSoakOutage(dice)];
    this.turbulence = dice.pick([0, 0.05, 0.1, 0.25]);
    this.failureRate = dice.pick([0, 0.2, 0.5]);
    this.hasSkewedClocks = dice.chance(0.5);
    this.policies = randomPolicies(dice);
    this.history = new History(this);
    this.records = new RecordChecks(this);
    this.store.watchers.push(({ object, previous }) => {
      if (object.kind === "ClusterJob" && object.status !== previous?.status)
        checkResults(object, previous?.status, this);
    });
    for (const name of NODE_NAMES.slice(0, dice.between(2, 6))) this.store.create(randomNode(name, this));
    this.history.backdateNodes();
    for (let pods = maintenance ? dice.between(2, 10) : 0; pods > 0; pods--) scheduleWorkload(this);
    const lockName = isRace ? undefined : dice.maybe(0.3, "lock");
    // Without a lock, two runs with maintenance compete for the same nodes.
    this.runNames = isRace || lockName || (maintenance && dice.chance(0.3)) ? ["one", "two"] : ["one"];
    for (const name of this.runNames) {
      if (this.store.create(randomRun(name, lockName, this)).spec.healthChecks) createApp(name, this);
    }
    this.store.watchers.push((change) => this.#harmApp(change));
    this.store.watchers.push((change) => this.controller.receive(change));
  }

  observeDecision(snapshot, decision): void {
    const { name } = snapshot.run.metadata;
    this.log(() => `decide ${name}: first=${decision.storeFirst} wake=${(decision.wakeAt - this.now) / SECOND}`);
    this.history.decisions.set(name, { snapshot, decision, tick: this.history.tick() });
    checkDecision(snapshot, decision);
    countRace(snapshot, this);
  }

  /** A time of disturbances, and then a calm in which every run must end. */
  async live(): Promise<void> {
    const { dice } = this;
    this.restartController();
    // Two runs then choose their first nodes before the watch shows either what the other did.
    if (this.maintenance && this.runNames.length > 1 && (this.isRace || dice.chance(0.5)))
      this.controller.watches.get(nodeSource).stall();
    const rate = dice.pick([0.015, 0.05, 0.12]);
    for (let steps = dice.between(100, 800); steps > 0 && this.store.list("ClusterJob").some(mayRunMore); steps--) {
      const patience = dice.pick([1, 10, 60, 600]) * SECOND;
      if (dice.chance(rate) || (!(await this.step(patience)) && dice.chance(0.5))) this.disturb();
    }
    await this.settle(LONG_WAIT);
    // A run that waits for room, or behind one that does, would see its window open and close for ever.
    const mayWaitForRoom = this.store.list("ClusterJob").some(({ spec }) => spec.maintenance?.maxUnavailable);
    for (const run of this.store.list("ClusterJob")) {
      if (!run.status?.completionTime || run.status.attempt !== run.spec.attempt) {
        const windows = mayWaitForRoom ? undefined : run.spec.windows;
        edit(run, { suspend: false, approvedGroupCount: 1000, windows }, this);
      }
    }
    await this.#settleAndRepair();
    // Chance alone seldom retries a run that has left a node cordoned.
    const failed = this.store.list("ClusterJob").find(({ status }) => status?.phase === "Failed");
    if (failed && this.store.list("Node").some(isLeftCordoned)) {
      this.failureRate = 0;
      const gatesOpen = { suspend: false, approvedGroupCount: 1000, windows: undefined };
      edit(failed, { ...gatesOpen, attempt: failed.spec.attempt + 1, cancel: false }, this);
      await this.#settleAndRepair();
    }
    checkEnd(this);
    this.records.checkCaughtUp();
  }

  async #settleAndRepair(): Promise<void> {
    await this.settle(Infinity);
    // Each repair lets at least one more node go.
    for (let left = 2 * NODE_NAMES.length; left > 0; left--) {
      if (!this.store.list("ClusterJob").some((run) => waitsForRoom(run, this))) break;
      this.log(() => "! repairNodes");
      repairNodes(this);
      await this.settle(Infinity);
    }
  }

  /** Now and then a task takes the application down as it exits. */
  #harmApp({ object, previous }): void {
    if (!object.runs?.[TASK]?.exit || exitOf(previous)) return;
    const app = this.store.get("Deployment", appOf(identityOf(object).run));
    if (app && this.dice.chance(0.2)) breakApp(app, this);
  }
}
