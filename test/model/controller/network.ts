import { setImmediate as untilIdle } from "node:timers/promises";
import { ApiError, ConnectionError } from "../../../src/kit/core/errors.js";
import { parseRequest, refusal, serve } from "../cluster/api-server.js";
import { RECORD } from "../cluster/store.js";
import { identityOf } from "../history.js";

/** The node whose progress hangs on this request. */
function nodeBehind({ verb, kind, name, body, query }) {
  if (kind === RECORD) return undefined;
  if (verb === "create") return identityOf(body).node;
  if (verb === "list") return query.fieldSelector?.match(/spec\.nodeName=([^,]+)/)?.[1];
  return kind === "Node" ? name : undefined;
}

/** The error of a request that is not carried out, if this is one. */
function turnAway({ verb, kind, label }, world) {
  if (world.mishap(`${label}: request lost`, 0.3)) return new ConnectionError("connection refused");
  if (world.mishap(`${label}: server error`, 0.2)) return refusal(500, "InternalError");
  if (verb === "create" && world.mishap(`${label}: rejected`, 0.1)) return refusal(422, "Invalid");
  if (verb === "create" && kind === "Pod" && world.quotaFull) return refusal(403, "Forbidden");
  const passesAdmission = verb === "create" || (verb === "patch" && kind === "Node");
  return passesAdmission && world.mishap(`${label}: refused`, 0.4) ? refusal(403, "Forbidden") : undefined;
}

function answer(request, world) {
  const { verb, kind, name, label, body } = request;
  const error = turnAway(request, world);
  if (error) {
    world.history.noteAboutNode(nodeBehind(request), error.code === 422 ? "rejected" : "refused");
    throw error;
  }
  // Someone else's write gets there first.
  const target = body?.metadata?.resourceVersion && world.store.get(kind, name);
  if (target && world.mishap(`${label}: conflict`, 0.5)) world.store.update(target, {});
  const reply = serve(request, world);
  if (!["get", "list", "read"].includes(verb) && world.mishap(`${label}: reply lost`, 0.5)) {
    throw new ConnectionError("connection reset");
  }
  return reply;
}

/**
 * The client's transport. Each request is a move of its own, so requests arrive in any order, and the cluster changes
 * between them. Only an eviction can take time. A request that is aborted never arrives.
 */
export class Network {
  pending = new Set();
  /** Of every request that has failed. */
  errorMessages = new Set();
  #sleepers = new Set();

  constructor(private readonly world) {}

  request(sent) {
    const { world } = this;
    const { signal } = sent;
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const request = parseRequest(sent);
      const isSlow = request.verb === "evict" && world.mishap("evict Pod: slow", 3);
      const call = { request, resolve, reject, at: isSlow ? world.now + world.dice.between(100, 1500) : 0 };
      this.pending.add(call);
      signal?.addEventListener("abort", () => {
        if (this.pending.delete(call)) world.count(`${request.label}: aborted`);
        reject(signal.reason);
      });
    });
  }

  /** Without the signal, whose timer is a real one. */
  stream({ signal: _, ...sent }) {
    return this.request(sent);
  }

  /** Stands in for a timer that the controller sets while it waits for an answer. */
  sleep(milliseconds) {
    return new Promise((wake) => this.#sleepers.add({ at: this.world.now + milliseconds, wake }));
  }

  *moves() {
    for (const sleeper of this.#sleepers) {
      const act = () => {
        this.#sleepers.delete(sleeper);
        sleeper.wake();
        return untilIdle();
      };
      yield { at: sleeper.at, act };
    }
    for (const call of this.pending) yield { at: call.at, act: () => this.#carry(call) };
  }

  #carry(call) {
    const { request, resolve, reject } = call;
    this.pending.delete(call);
    this.world.log(() => `> ${request.label} ${request.name ?? ""}`);
    try {
      resolve(answer(request, this.world));
      this.world.records?.noteAnswer(request);
    } catch (error) {
      // The controller must not get the chance to swallow a broken promise.
      if (!(error instanceof ApiError || error instanceof ConnectionError)) throw error;
      this.world.log(() => `< ${error.message}`);
      this.world.records?.noteAnswer(request, error);
      this.errorMessages.add(error.message);
      reject(error);
    }
    return untilIdle();
  }
}
