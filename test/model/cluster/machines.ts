import { formatTime, SECOND } from "../../../src/time/instants.js";
import { bootIdOf, isReady } from "./store.js";

const SKEWS = [-700, -120, -10, 0, 10, 120, 700];

export function nodeStatus(status, bootID, time) {
  return { conditions: [{ type: "Ready", status, lastTransitionTime: formatTime(time) }], nodeInfo: { bootID } };
}

/** The machines behind the nodes. One that reboots goes down, gets a new boot ID, and is Ready a little later. */
export class Machines {
  /** By the node's UID: the stage that comes next, and when. */
  #reboots = new Map();
  /** By boot ID: how far the machine's clock is ahead. */
  #skews = new Map();

  constructor(private readonly world) {}

  /** Returns a new boot ID. Each boot sets the clock anew. */
  boot() {
    const { dice, hasSkewedClocks } = this.world;
    const bootId = `boot-${this.#skews.size}`;
    this.#skews.set(bootId, hasSkewedClocks ? dice.pick(SKEWS) * SECOND : 0);
    return bootId;
  }

  skewOf(bootId) {
    return this.#skews.get(bootId);
  }

  clockOf(node) {
    return this.world.now + this.skewOf(bootIdOf(node));
  }

  /** A machine that is down stays not Ready. The control plane writes "Unknown", and the kubelet the other two. */
  setReady(node, ready) {
    if (isReady(node) === ready || this.#isDown(node)) return;
    const { store, dice, now } = this.world;
    const status = ready ? "True" : dice.pick(["Unknown", "False"]);
    store.update(node, { status: nodeStatus(status, bootIdOf(node), status === "Unknown" ? now : this.clockOf(node)) });
  }

  /** `pod` asked for the reboot. A power cut has none. */
  reboot({ metadata }, delay, pod) {
    if (this.#reboots.has(metadata.uid)) return;
    this.#reboots.set(metadata.uid, { next: "down", at: this.world.now + delay, askedAt: this.world.now, pod });
  }

  /** The reboot that the node is not yet back from. */
  rebootOf(node) {
    return this.#reboots.get(node?.metadata.uid);
  }

  *moves() {
    if (this.#reboots.size === 0) return;
    for (const node of this.world.store.list("Node")) {
      const reboot = this.#reboots.get(node.metadata.uid);
      if (reboot) yield { at: reboot.at, act: () => this.#advance(node, reboot) };
    }
  }

  #advance(node, reboot) {
    const { dice, now } = this.world;
    if (reboot.next === "down") {
      this.setReady(node, false);
      Object.assign(reboot, { next: "booted", at: now + dice.pick([2, 2, 10, 10, 10, 45, 45, 5000]) * SECOND });
    } else if (reboot.next === "booted") {
      this.world.store.update(node, { status: { ...node.status, nodeInfo: { bootID: this.boot() } } });
      Object.assign(reboot, { next: "ready", at: now + dice.pick([0, 3]) * SECOND });
    } else {
      this.#reboots.delete(node.metadata.uid);
      this.setReady(node, true);
    }
  }

  #isDown({ metadata }) {
    return ["booted", "ready"].includes(this.#reboots.get(metadata.uid)?.next);
  }
}
