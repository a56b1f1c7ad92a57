import { formatTime, SECOND } from "../../../src/time/instants.js";
import { bootIdOf, isReady } from "./store.js";

export function nodeStatus(ready, bootID, now) {
  const conditions = [{ type: "Ready", status: ready ? "True" : "Unknown", lastTransitionTime: formatTime(now) }];
  return { conditions, nodeInfo: { bootID } };
}

/** The machines behind the nodes. One that reboots goes down, gets a new boot ID, and is Ready a little later. */
export class Machines {
  /** By the node's UID: the stage that comes next, and when. */
  #reboots = new Map();

  constructor(private readonly world) {}

  /** A machine that is down stays not Ready. */
  setReady(node, ready) {
    if (isReady(node) === ready || this.#isDown(node)) return;
    this.#report(node, ready, bootIdOf(node));
  }

  reboot({ metadata }, delay) {
    if (!this.#reboots.has(metadata.uid)) this.#reboots.set(metadata.uid, { next: "down", at: this.world.now + delay });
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
      // A run that sees the new boot ID before it sees its task start does not yet count the reboot as the task's.
      for (const [{ kind }, watch] of this.world.controller.watches) if (kind.kind === "Pod") watch.catchUp();
      this.world.store.update(node, { status: { ...node.status, nodeInfo: { bootID: `boot-${now}` } } });
      Object.assign(reboot, { next: "ready", at: now + dice.pick([0, 3]) * SECOND });
    } else {
      this.#reboots.delete(node.metadata.uid);
      this.setReady(node, true);
    }
  }

  #isDown({ metadata }) {
    return ["booted", "ready"].includes(this.#reboots.get(metadata.uid)?.next);
  }

  #report(node, ready, bootID) {
    this.world.store.update(node, { status: nodeStatus(ready, bootID, this.world.now) });
  }
}
