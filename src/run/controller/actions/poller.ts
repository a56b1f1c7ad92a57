import { type Client, DaemonSet, Deployment, messageOf, Pod, StatefulSet } from "../../../kit/index.js";
import { viewNodePod } from "../../../nodes/drain-rules.js";
import { formatSelector } from "../../../nodes/labels.js";
import { SECOND } from "../../../time/instants.js";
import { faultsIn, type Workload } from "../../health/workloads.js";
import { type Finding, nextFinding, type Query } from "../../task/polls.js";
import type { Action } from "../../task/task.js";

type Poll = Extract<Action, { type: "poll" }>;

export const WORKLOAD_KINDS = [Deployment, StatefulSet, DaemonSet];

const INTERVAL = SECOND;

// An answer causes no watch event, so the run looks this often while one is awaited.
const CHECK_ANSWER_MS = 50;

export async function ask(client: Client, query: Query): Promise<Finding["found"]> {
  const labelSelector = formatSelector(query.labelSelector);
  if (query.about === "workloads") {
    const { namespace } = query;
    const lists = WORKLOAD_KINDS.map((kind) => client.list<Workload>(kind, { namespace, labelSelector }));
    return faultsIn((await Promise.all(lists)).flat(), namespace);
  }
  const pods = (await client.list(Pod, { labelSelector })).map(viewNodePod);
  return new Map(
    pods.flatMap(({ node, finished, namespace, name }) => (node && !finished ? [[node, `${namespace}/${name}`]] : [])),
  );
}

/** Polls for one run, in the background, so that a slow list cannot delay a cancel. */
export class Poller {
  readonly findings = new Map<string, Finding>();
  /** The latest request of each poll. An answer to any other is dropped. */
  readonly #requests = new Map<string, { nextAt?: number }>();

  constructor(private readonly client: Client) {}

  /** Forgets the polls that the latest decision no longer asks for. */
  stopOthersThan(actions: readonly Action[]): void {
    for (const id of this.#requests.keys()) {
      if (actions.some((action) => action.type === "poll" && action.id === id)) continue;
      this.#requests.delete(id);
      this.findings.delete(id);
    }
  }

  /** Sends the next request if it is due. Returns when to call it again. */
  pursue({ id, query }: Poll): number {
    const { nextAt } = this.#requests.get(id) ?? { nextAt: 0 };
    if (nextAt !== undefined && Date.now() < nextAt) return nextAt;
    if (nextAt !== undefined) void this.#send(id, query);
    return Date.now() + CHECK_ANSWER_MS;
  }

  /** Never rejects. */
  async #send(id: string, query: Query): Promise<void> {
    const request: { nextAt?: number } = {};
    this.#requests.set(id, request);
    const at = Date.now();
    const answer = await ask(this.client, query).then(
      (found) => ({ at, found }),
      (error) => ({ at, found: new Map(), error: messageOf(error) }),
    );
    if (this.#requests.get(id) !== request) return;
    this.findings.set(id, nextFinding(this.findings.get(id), answer, Date.now()));
    request.nextAt = Date.now() + INTERVAL;
  }
}
