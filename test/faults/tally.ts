import { CRON_FINALIZER, SETUP_FIELD_MANAGER, SETUP_FINALIZER } from "../../src/api/names.js";

export const KINDS = ["ClusterJob", "ClusterCronJob", "NodeSetup"];

const EVERY_KIND = "all kinds";
export const runsOf = (kind) => (kind === "ClusterJob" ? kind : `${kind}'s runs`);
const COLUMNS = [...new Set(KINDS.flatMap((kind) => [kind, runsOf(kind)])), EVERY_KIND];

/** A fleet's nodes are named after its namespace. */
function namespaceOf({ path, query }) {
  const target = `${path}?${query.get("fieldSelector")}`;
  return /\/namespaces\/(f\d+)\//.exec(target)?.[1] ?? /(?:\/nodes\/|nodeName=)(f\d+)-/.exec(target)?.[1];
}

/** Whether it comes from the controller of ClusterCronJobs or of NodeSetups, and not from that of their runs. */
function isOwners({ method, path, query, body }) {
  const releasesRun = body.startsWith("[") && [CRON_FINALIZER, SETUP_FINALIZER].some((name) => body.includes(name));
  return (
    /\/(clustercronjobs|nodesetups)\/|\/clusterjobs$/.test(path) ||
    (path.includes("/clusterjobs/") && (method === "DELETE" || releasesRun)) ||
    query.get("fieldManager") === SETUP_FIELD_MANAGER
  );
}

/** The faults that hit work in flight, by fault and by the kind of object that the work was for. */
export function createTally() {
  const entries = [];
  const counted = () => entries.filter(({ hasHit }) => hasHit?.() ?? true);
  const count = (wanted = () => true) => counted().filter(wanted).length;

  /** Counts for one history. `executions` is the nodes' own record. */
  function during(workloads, executions) {
    const kinds = new Map(workloads.map(({ namespace, kind = "ClusterJob" }) => [namespace, kind]));
    const progressAtHit = new Map();
    const startsAndEnds = (namespace) =>
      executions
        .filter((execution) => !namespace || execution.namespace === namespace)
        .reduce((sum, { endedAt }) => sum + (endedAt ? 2 : 1), 0);
    const keyOf = ({ method, path, body }) =>
      `${method} ${path} ${method === "POST" ? JSON.parse(body).metadata?.name : ""}`;

    /** A retry or a poll counts again only if a pod of its workload has started or ended in between. */
    function wouldCount(request) {
      const namespace = namespaceOf(request);
      if (!kinds.has(namespace) || request.path.includes("/events")) return false;
      return progressAtHit.get(keyOf(request)) !== startsAndEnds(namespace);
    }

    return {
      wouldCount,
      total: count,
      /** `hasHit` is asked later, when the API server has answered. */
      onRequest(fault, request, hasHit) {
        if (!wouldCount(request)) return;
        const namespace = namespaceOf(request);
        progressAtHit.set(keyOf(request), startsAndEnds(namespace));
        const kind = kinds.get(namespace);
        const name = request.method === "GET" ? `${fault}, of a read` : fault;
        entries.push({ fault: name, served: isOwners(request) ? kind : runsOf(kind), hasHit });
      },
      onWatch(fault, plural) {
        if (progressAtHit.get(plural) !== startsAndEnds()) entries.push({ fault, served: EVERY_KIND });
        progressAtHit.set(plural, startsAndEnds());
      },
      onChild(fault, namespace) {
        if (kinds.has(namespace)) entries.push({ fault, served: runsOf(kinds.get(namespace)) });
      },
      onProcess: (fault) => void entries.push({ fault, served: EVERY_KIND }),
    };
  }

  function table() {
    const row = (wanted) => ({
      ...Object.fromEntries(COLUMNS.map((column) => [column, count((each) => wanted(each) && each.served === column)])),
      total: count(wanted),
    });
    const faults = [...new Set(counted().map(({ fault }) => fault))].sort();
    const rows = faults.map((fault) => [fault, row((each) => each.fault === fault)]);
    return { ...Object.fromEntries(rows), total: row(() => true) };
  }

  return { during, table };
}
