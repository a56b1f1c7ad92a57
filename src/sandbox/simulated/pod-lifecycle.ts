import type { Pod } from "../../kit/core/builtins.js";
import type { Stored } from "../../kit/core/kind.js";
import type { BoundPod, Machine } from "./bound-pod.js";
import { type ContainerState, podStatus, type Report, running, terminated, UNKNOWN_END } from "./pod-status.js";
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
  #machine?: Machine;
  #startTime = 0;
  #restartCount = 0;
  #lastState?: ContainerState;

  constructor(pod: BoundPod, scripts: Scripts, executions: Execution[]) {
    this.#pod = pod;
    this.#scripts = scripts;
    this.#executions = executions;
  }

  async run(): Promise<void> {
    const pod = this.#pod;
    await pod.until(() => pod.gone || pod.machine?.ready === true);
    if (!pod.view.ended) {
      this.#machine = pod.machine;
      this.#startTime = Date.now();
      await this.#waitUntilStartable();
      await this.#reportEnd(await this.#runWithRestarts());
    }
    await pod.until(() => pod.deleted);
    await pod.remove();
  }

  async #waitUntilStartable(): Promise<void> {
    const { namespace } = this.#pod.view;
    const object = this.#scripts.start.has(namespace) ? await this.#pod.read() : undefined;
    let reported: string | undefined;
    while (object && !this.#mustStop()) {
      const waiting = this.#scripts.start.get(namespace)?.(object);
      if (!waiting) return;
      if (JSON.stringify(waiting) !== reported) await this.#pod.writeStatus(this.#status("Pending", { waiting }));
      reported = JSON.stringify(waiting);
      await this.#pod.pause(OBSTACLE_CHECK_MS, () => this.#mustStop());
    }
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
    const startedAt = Date.now();
    const object = await this.#pod.writeStatus(this.#status("Running", running(startedAt)), () => !this.#mustStop());
    if (!object) return undefined;
    const { name, namespace, node, restartPolicy } = this.#pod.view;
    if (restartPolicy === "Always")
      return terminated(await this.#runScript(object, () => new Promise(() => {})), startedAt);

    const labels = object.metadata.labels ?? {};
    const execution: Execution = { node, namespace, pod: name, labels, startedAt: Date.now() };
    this.#executions.push(execution);
    const outcome = await this.#runScript(object, this.#scripts.task.get(namespace) ?? (() => ({ exitCode: 0 })));
    execution.endedAt = Date.now();
    execution.exitCode = outcome.exitCode;
    return terminated(outcome, startedAt);
  }

  async #runScript(object: Stored<Pod>, task: TaskScript): Promise<Outcome> {
    const stopping = new AbortController();
    try {
      const outcome = await this.#race(
        () => task(object, stopping.signal),
        () => this.#mustStop(),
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
        );
    return outcome ?? { exitCode: 137 };
  }

  /** Gives the script's outcome, or undefined if it is interrupted first. */
  async #race(script: () => Outcome | Promise<Outcome>, interrupted: () => boolean): Promise<Outcome | undefined> {
    let outcome: Outcome | undefined;
    void outcomeOf(script).then((result) => {
      outcome = result;
      this.#pod.wake();
    });
    await this.#pod.until(
      () => outcome !== undefined || interrupted(),
      () => this.#deadline(),
    );
    return outcome;
  }

  async #reportEnd(state: ContainerState): Promise<void> {
    const late = Date.now() >= this.#deadline();
    const status = this.#status(state.terminated?.exitCode === 0 && !late ? "Succeeded" : "Failed", state);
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
    return this.#startTime + (this.#pod.view.activeDeadlineSeconds ?? Number.POSITIVE_INFINITY) * 1000;
  }

  #status(phase: Report["phase"], state: ContainerState) {
    const history = { lastState: this.#lastState, restartCount: this.#restartCount, startTime: this.#startTime };
    return podStatus(this.#pod.view, { phase, state, ...history });
  }
}
