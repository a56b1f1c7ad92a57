import { SECOND } from "../../../time/instants.js";

// Half of what the client allows in one namespace, so that a large run leaves room for the others there.
const AT_FIRST = 16;
// With more, pods are created faster than a small API server stores their status, and other runs' pods queue behind them.
const AT_ONCE = 8;
// A run decides nothing while its requests are in flight, so a pass leaves the rest to the next one.
const SEND_FOR = SECOND;
// A start that takes longer is held up by something other than our own requests.
const MAKE_WAY_FOR = 2 * SECOND;

/**
 * Sends the requests for a run's children. A large run keeps the API server busy, and a new run needs several answers in
 * a row before its first pod. So while a run starts, the others go on with one request at a time. All runs share one.
 */
export class BulkSender {
  /** By the run's UID. */
  readonly #startingUntil = new Map<string, number>();

  noteStarting(runUid: string): void {
    this.#startingUntil.set(runUid, Date.now() + MAKE_WAY_FOR);
  }

  noteStarted(runUid: string): void {
    this.#startingUntil.delete(runUid);
  }

  /** Sends from the front for as long as there is time, and resolves with how many it sent. `sendOne` must not reject. */
  async send<T>(items: readonly T[], sendOne: (item: T) => Promise<void>): Promise<number> {
    const until = Date.now() + SEND_FOR;
    let [sent, inFlight] = [0, 0];
    const fill = async (most: number): Promise<void> => {
      const due = Date.now() < until ? items.slice(sent, sent + Math.max(most - inFlight, 0)) : [];
      sent += due.length;
      inFlight += due.length;
      await Promise.all(due.map(sendAndGoOn));
    };
    const sendAndGoOn = async (item: T): Promise<void> => {
      await sendOne(item);
      inFlight--;
      await fill(this.#isRunStarting() ? 1 : AT_ONCE);
    };
    await fill(AT_FIRST);
    return sent;
  }

  #isRunStarting(): boolean {
    for (const [runUid, until] of this.#startingUntil) {
      if (Date.now() < until) return true;
      this.#startingUntil.delete(runUid);
    }
    return false;
  }
}
