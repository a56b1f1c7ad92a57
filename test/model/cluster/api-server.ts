// The requests that the controller makes, carried out on the store. Each write is checked before it takes effect.
import { isDeepStrictEqual } from "node:util";
import { ClusterJob } from "../../../src/api/cluster-job.js";
import { ApiError } from "../../../src/kit/index.js";
import { checkEviction } from "../checks/maintenance.js";
import { logOf } from "../checks/records.js";
import { identityOf } from "../history.js";
import { admit } from "./admission.js";
import { hasEnded, isChild, isDeleting, isNamespaceDeleted, KINDS, matches, RECORD } from "./store.js";

const PATH = /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?(?:\/([^/]+))?$/;
const VERBS = { GET: "get", POST: "create", PUT: "update", PATCH: "patch", DELETE: "delete" };
const SUBRESOURCE_VERBS = { eviction: "evict", log: "read" };
const DELETE_FROM_LIST = "$deleteFromPrimitiveList/";

export const refusal = (code, reason, details) => new ApiError({ code, reason, message: `${code} ${reason}`, details });

export function parseRequest({ method, path, query = {}, body }) {
  const [, namespace, plural, name, subresource] = path.match(PATH);
  const kind = KINDS.find((kind) => `${kind.toLowerCase()}s` === plural);
  const verb = SUBRESOURCE_VERBS[subresource] ?? (method === "GET" && !name ? "list" : VERBS[method]);
  const label = `${verb} ${kind}${subresource === "status" ? " status" : ""}`;
  return { verb, kind, namespace, name, query, label, body: body && JSON.parse(JSON.stringify(body)) };
}

/** A JSON merge patch, and the two strategic directives that the controller uses. */
function merge(target, patch) {
  if (patch[0]?.$patch === "delete") return target?.filter(({ name }) => name !== patch[0].name);
  if (typeof patch !== "object" || Array.isArray(patch)) return patch;
  const merged = { ...target };
  for (const [key, value] of Object.entries(patch)) {
    const list = key.startsWith(DELETE_FROM_LIST) && key.slice(DELETE_FROM_LIST.length);
    if (list) merged[list] = merged[list]?.filter((item) => !value.includes(item));
    else if (value === null) delete merged[key];
    else merged[key] = merge(merged[key], value);
  }
  return merged;
}

function find({ kind, name }, { store }, { uid, resourceVersion } = {}) {
  const object = store.get(kind, name);
  if (!object) throw refusal(404, "NotFound");
  const differs = (wanted, actual) => wanted !== undefined && wanted !== actual;
  if (differs(uid, object.metadata.uid) || differs(resourceVersion, object.metadata.resourceVersion)) {
    throw refusal(409, "Conflict");
  }
  return object;
}

/** The only JSON patch that the controller sends: some tests, and then the removal. */
function removeFinalizerByIndex(object, operations, { store }) {
  const valueAt = (path) =>
    path
      .split("/")
      .slice(1)
      .reduce((part, key) => part?.[key], object);
  if (operations.some(({ op, path, value }) => op === "test" && valueAt(path) !== value)) throw refusal(422, "Invalid");
  store.setFinalizer(object, valueAt(operations.at(-1).path), false);
  return object;
}

function countPodWrite(before, after, world) {
  if (after.spec.activeDeadlineSeconds !== before.spec.activeDeadlineSeconds) world.count("pod ended by its deadline");
  const isLetGo = isDeleting(before) && after.metadata.finalizers?.length < before.metadata.finalizers?.length;
  if (isLetGo && world.history.storedResult(identityOf(before))?.state === "Running") {
    world.count("deleted pod let go while its node runs");
  }
}

const HANDLERS = {
  get: (request, world) => find(request, world),

  read: (request, world) => [Buffer.from(logOf(find(request, world)))],

  list({ kind, namespace, query }, { store, history }) {
    if (kind === "Deployment") history.noteListOf(store.get(kind, namespace));
    return { metadata: {}, items: store.list(kind).filter((object) => matches(object, { namespace, ...query })) };
  },

  create({ kind, body }, world) {
    if (world.store.get(kind, body.metadata.name)) throw refusal(409, "AlreadyExists");
    if (isNamespaceDeleted(world.store)) {
      if (kind !== RECORD) world.history.noteAboutNode(identityOf(body).node, "refused");
      throw refusal(403, "Forbidden");
    }
    if (kind === RECORD) return world.store.create(body);
    world.checks.create(body, world);
    if (kind === "ClusterJob") {
      const spec = ClusterJob.definition.spec.parse(body.spec);
      return world.store.create({ ...body, metadata: { ...body.metadata, generation: 1 }, spec });
    }
    return world.store.create(kind === "Pod" ? admit(body, world) : body);
  },

  update(request, world) {
    const { metadata, spec, status } = request.body;
    return world.store.update(find(request, world, metadata), request.kind === RECORD ? { spec } : { status });
  },

  patch(request, world) {
    if (Array.isArray(request.body)) return removeFinalizerByIndex(find(request, world), request.body, world);
    const { uid, resourceVersion } = request.body.metadata ?? {};
    const before = find(request, world, { resourceVersion });
    if (uid && uid !== before.metadata.uid) throw refusal(422, "Invalid", { causes: [{ field: "metadata.uid" }] });
    const after = merge(before, request.body);
    if (isDeepStrictEqual(before, after)) return before;
    if (request.kind === "Node") world.checks.nodeWrite(before, after, world);
    if (request.kind === "ClusterJob" && !isDeepStrictEqual(before.spec, after.spec)) {
      after.spec = ClusterJob.definition.spec.parse(after.spec);
      after.metadata = { ...after.metadata, generation: before.metadata.generation + 1 };
    }
    if (request.kind === "Pod") countPodWrite(before, after, world);
    return world.store.update(before, after, request.query.fieldManager);
  },

  delete(request, world) {
    const { preconditions, propagationPolicy } = request.body;
    world.store.delete(find(request, world, preconditions), { foreground: propagationPolicy === "Foreground" });
  },

  evict(request, world) {
    const pod = find(request, world, request.body.deleteOptions?.preconditions);
    checkEviction(pod, world);
    const { budgets = 0, protectedUntil } = hasEnded(pod) || isDeleting(pod) ? {} : (pod.fate ?? {});
    if (budgets > 1) throw new ApiError({ code: 500, message: "This pod has more than one PodDisruptionBudget." });
    if (budgets === 1 && world.now < protectedUntil) {
      world.count("eviction refused by a budget");
      throw refusal(429, "TooManyRequests");
    }
    if (budgets === 1) world.count("eviction allowed by a budget");
    if (isChild(pod)) world.history.deletedByOthers(pod);
    world.store.delete(pod);
  },
};

export const serve = (request, world) => HANDLERS[request.verb](request, world);
