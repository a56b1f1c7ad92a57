import type { Pod } from "../../kit/core/builtins.js";
import type { Stored } from "../../kit/core/kind.js";
import type { BoundPod, Machine } from "./bound-pod.js";
import { OtherContainers } from "./other-containers.js";
import {
  type ContainerState,
  INITIALIZING,
  podStatus,
  type Report,
  running,
  terminated,
  UNKNOWN_END,
} from "./pod-status.js";
import { type Execution, type Outcome, outcomeOf, type Scripts, type TaskScript } from "./scripts.js";

const OBSTACLE_CHECK_MS = 250;
/** Shorter than a kubelet's, yet long enough for the Job controller to count each restart before the next. */
const FIRST_BACK_OFF_MS = 2000;
const LONGEST_BACK_OFF_MS = 300_000;
const DEADLINE_EXCEEDED = { reason: "DeadlineExceeded", message: "The pod ran past its activeDeadlineSeconds" };

/** Takes one pod from binding to removal, as a kubelet would. A task that ends by itself costs two status writes. */
export class PodLifecycle {
  readonly #pod: BoundPod;
  readonly #scripts: Scripts;
  readonly #executions: Execution[];
  readonly #others: OtherContainers;
  /** The name of the container that runs the task. */
  readonly #task?: string;
  #machine?: Machine;
  /** By the true time, for the deadline, and by the node's clock, for status. */
  #admittedAt = 0;
  #startTime = 0;
  #restartCount = 0;
  #lastState?: ContainerState;

  constructor(pod: BoundPod, scripts: Scripts, executions: Execution[]) {
    this.#pod = pod;
    this.#scripts = scripts;
    this.#executions = executions;
    const { namespace, containers } = pod.view;
    this.#others = new OtherContainers(pod, scripts.containers.get(namespace));
    this.#task = (containers.find(({ name }) => !this.#others.has(name)) ?? containers[0])?.name;
  }

  async run(): Promise<void> {
    const pod = this.#pod;
    await pod.until(() => pod.gone || pod.machine?.ready === true);
    if (!pod.view.ended) {
      this.#machine = pod.machine;
      this.#admittedAt = Date.now();
      this.#startTime = pod.nodeTime();
      await this.#runContainers();
    }
    await pod.until(() => pod.deleted);
    await pod.remove();
  }

  async #runContainers(): Promise<void> {
    await this.#runInitContainers();
    if (this.#others.anyFailed) return this.#reportEnd(INITIALIZING);
    if (!(await this.#waitUntilStartable())) return;
    const state = await this.#runWithRestarts();
    await this.#waitForOthers("Running", state);
    await this.#reportEnd(state);
  }

  async #runInitContainers(): Promise<void> {
    for (const { name } of this.#pod.view.initContainers) {
      if (!this.#others.has(name)) {
        this.#pod.openLog(name).end("", this.#pod.nodeTime());
        continue;
      }
      const object = await this.#pod.read();
      if (!object || this.#others.anyFailed || this.#mustStop()) return;
      this.#others.start(name, object);
      await this.#waitForOthers("Pending", INITIALIZING);
    }
  }

  /** Waits for the containers that have a script of their own, and stops them if the pod must stop. */
  async #waitForOthers(phase: Report["phase"], state: ContainerState): Promise<void> {
    const isOver = () => !this.#others.anyRunning || this.#mustStop();
    while (!isOver()) {
      await this.#pod.writeStatus(this.#status(phase, state), () => !this.#mustStop());
      await this.#pod.until(
        () => isOver() || this.#others.changed,
        () => this.#deadline(),
      );
    }
    this.#others.stopAll({ exitCode: this.#machineLost() ? 137 : 143 });
  }

  /** Gives false if the node rejects the pod. */
  async #waitUntilStartable(): Promise<boolean> {
    const { namespace } = this.#pod.view;
    const object = this.#scripts.start.has(namespace) ? await this.#pod.read() : undefined;
    let reported: string | undefined;
    while (object && !this.#mustStop()) {
      const obstacle = this.#scripts.start.get(namespace)?.(object);
      if (!obstacle) break;
      const { rejects, ...waiting } = obstacle;
      if (rejects) {
        const message = `Pod was rejected: ${waiting.message ?? waiting.reason}`;
        await this.#pod.writeStatus({ phase: "Failed", reason: waiting.reason, message });
        return false;
      }
      if (JSON.stringify(waiting) !== reported) await this.#pod.writeStatus(this.#status("Pending", { waiting }));
      reported = JSON.stringify(waiting);
      await this.#pod.pause(OBSTACLE_CHECK_MS, () => this.#mustStop());
    }
    return true;
  }

  /** Gives the container's last state. */
  async #runWithRestarts(): Promise<ContainerState> {
    let state = await this.#runOnce();
    if (!state) return UNKNOWN_END;
    while (this.#pod.view.restartPolicy === "OnFailure" && state.terminated?.exitCode !== 0 && !this.#mustStop()) {
      const before = this.#lastState;
      this.#lastState = state;
      if (this.#restartCount > 0) await this.#backOff();
      this.#restartCount++;
      const next = await this.#runOnce();
      if (!next) {
        this.#restartCount--;
        this.#lastState = before;
        break;
      }
      state = next;
    }
    return state;
  }

  async #backOff(): Promise<void> {
    await this.#pod.writeStatus(this.#status("Running", { waiting: { reason: "CrashLoopBackOff" } }));
    const delay = Math.min(FIRST_BACK_OFF_MS * 2 ** (this.#restartCount - 1), LONGEST_BACK_OFF_MS);
    await this.#pod.pause(delay, () => this.#mustStop());
  }

  /** Gives undefined if the pod was stopped before its container could start. */
  async #runOnce(): Promise<ContainerState | undefined> {
    const startedAt = this.#pod.nodeTime();
    const { name, namespace, node, restartPolicy, containers } = this.#pod.view;
    const logs = containers.flatMap(({ name }) =>
      name === this.#task || !this.#others.has(name) ? { name, log: this.#pod.openLog(name) } : [],
    );
    const endLogs = (text?: string) => {
      for (const { name, log } of logs) log.end(name === this.#task ? text : "", this.#pod.nodeTime());
    };
    const object = await this.#pod.writeStatus(this.#status("Running", running(startedAt)), () => !this.#mustStop());
    if (!object) {
      endLogs();
      return undefined;
    }
    for (const container of containers) if (container.name !== this.#task) this.#others.start(container.name, object);
    const runScript = async (task: TaskScript) => {
      const outcome = await this.#runScript(object, task, running(startedAt));
      endLogs(outcome.log);
      return outcome;
    };
    if (restartPolicy === "Always")
      return terminated(await runScript(() => new Promise(() => {})), startedAt, this.#pod.nodeTime());

    const labels = object.metadata.labels ?? {};
    const execution: Execution = { node, namespace, pod: name, labels, startedAt: Date.now() };
    this.#executions.push(execution);
    const outcome = await runScript(this.#scripts.task.get(namespace) ?? (() => ({ exitCode: 0 })));
    execution.endedAt = Date.now();
    execution.exitCode = outcome.exitCode;
    return terminated(outcome, startedAt, this.#pod.nodeTime());
  }

  async #runScript(object: Stored<Pod>, task: TaskScript, state: ContainerState): Promise<Outcome> {
    const stopping = new AbortController();
    try {
      const outcome = await this.#race(
        () => task(object, stopping.signal),
        () => this.#mustStop(),
        state,
      );
      if (outcome) return outcome;
    } finally {
      stopping.abort();
    }
    const stop = this.#scripts.stop.get(this.#pod.view.namespace) ?? (() => ({ exitCode: 143 }));
    const outcome = this.#machineLost()
      ? undefined
      : await this.#race(
          () => stop(object),
          () => this.#machineLost(),
          state,
        );
    return outcome ?? { exitCode: 137 };
  }

  /** Gives the script's outcome, or undefined if it is interrupted first. Meanwhile the task is in `state`. */
  async #race(
    script: () => Outcome | Promise<Outcome>,
    interrupted: () => boolean,
    state: ContainerState,
  ): Promise<Outcome | undefined> {
    let outcome: Outcome | undefined;
    void outcomeOf(script).then((result) => {
      outcome = result;
      this.#pod.wake();
    });
    const isOver = () => outcome !== undefined || interrupted();
    for (;;) {
      await this.#pod.until(
        () => isOver() || (this.#others.changed && this.#pod.machine?.ready === true),
        () => this.#deadline(),
      );
      if (isOver()) return outcome;
      await this.#pod.writeStatus(this.#status("Running", state), () => !this.#mustStop());
    }
  }

  async #reportEnd(state: ContainerState): Promise<void> {
    const late = Date.now() >= this.#deadline();
    const succeeded = state.terminated?.exitCode === 0 && !this.#others.anyFailed && !late;
    const status = this.#status(succeeded ? "Succeeded" : "Failed", state);
    await this.#pod.writeStatus({ ...status, ...(late && DEADLINE_EXCEEDED) }, () => !this.#pod.view.ended);
  }

  /** A node that is not Ready does not learn that its pod should stop. */
  #mustStop(): boolean {
    const { deleted, view, machine } = this.#pod;
    return (
      this.#machineLost() || (machine?.ready === true && (deleted || view.ended || Date.now() >= this.#deadline()))
    );
  }

  #machineLost(): boolean {
    return this.#pod.machine !== this.#machine;
  }

  #deadline(): number {
    return this.#admittedAt + (this.#pod.view.activeDeadlineSeconds ?? Number.POSITIVE_INFINITY) * 1000;
  }

  #status(phase: Report["phase"], state: ContainerState) {
    const history = { lastState: this.#lastState, restartCount: this.#restartCount, startTime: this.#startTime };
    const containers = { task: this.#task, state, others: this.#others.report() };
    return podStatus(this.#pod.view, { phase, ...containers, ...history, now: this.#pod.nodeTime() });
  }
}
