import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { CRON_LABEL, SETUP_LABEL } from "../../src/api/names.js";
import { readIdentity } from "../../src/run/task/child-identity.js";
import { ALONE, proxiedControllers } from "./controllers.js";

export const isWrite = ({ method, path }) =>
  method !== "GET" && /\/(clustercronjobs|nodesetups|clusterjobs|clusterjobrecords|jobs|pods|nodes)(\/|$)/.test(path);
const creates = (plural) => (request) => request.method === "POST" && request.path.endsWith(`/${plural}`);
export const isCreate = (request) => creates("jobs")(request) || creates("pods")(request);
const createsPodFor = (role) => (request) =>
  creates("pods")(request) && readIdentity(JSON.parse(request.body).metadata.annotations).role === role;
const createsRunWith = (label) => (request) => creates("clusterjobs")(request) && request.body.includes(label);
const deletesRun = ({ method, path }) => method === "DELETE" && path.includes("/clusterjobs/");
const isStatusWrite = (request) => isWrite(request) && request.path.endsWith("/status");
const writesStatusOf = (plural) => (request) => isStatusWrite(request) && request.path.includes(`/${plural}/`);
const isNodePatch = ({ method, path }) => method === "PATCH" && path.includes("/nodes/");
const isRecordWrite = (request) => isWrite(request) && request.path.includes("/clusterjobrecords");
const isEviction = creates("eviction");
const listsWorkloads = ({ path }) => path.endsWith("/deployments");

const LATEST_MS = 3000;

const REFUSALS = { "refused with 429": () => 429, "refused with 500": () => 500, "lost request": () => "drop-request" };
/** These hit only if the API server carries the write out. */
const UNSEEN_WRITES = {
  "lost reply": () => "drop-reply",
  "late write": (dice) => ({ lateByMs: dice.between(50, LATEST_MS) }),
};
const FAULTS = { ...REFUSALS, ...UNSEEN_WRITES };

const each = (fault, targets) => Object.entries(targets).map(([target, match]) => ({ fault, target, match }));

/** Every history has these. Chance adds the rest. */
const REQUIRED = [
  ...each("lost reply", {
    "a Job's create": creates("jobs"),
    ...Object.fromEntries(["task", "verify", "probe", "hook"].map((role) => [`a ${role} pod`, createsPodFor(role)])),
    "a ClusterCronJob's run": createsRunWith(CRON_LABEL),
    "a NodeSetup's run": createsRunWith(SETUP_LABEL),
    "a run's delete": deletesRun,
    "a ClusterCronJob's status": writesStatusOf("clustercronjobs"),
    "a NodeSetup's status": writesStatusOf("nodesetups"),
    "a run's status": writesStatusOf("clusterjobs"),
    "a record": isRecordWrite,
    "a node patch": isNodePatch,
    "an eviction": isEviction,
  }),
  ...["refused with 429", "refused with 500"].flatMap((fault) =>
    each(fault, {
      "a create": isCreate,
      "a status": isStatusWrite,
      "a record": isRecordWrite,
      "a node patch": isNodePatch,
      "an eviction": isEviction,
      "a health check's list": listsWorkloads,
    }),
  ),
];

const WATCHED = ["pods", "jobs", "nodes", "clusterjobs", "clustercronjobs", "nodesetups"];

/** Lets the watches of one kind fall behind, and then hangs up. After a 410 the controller must list again. */
async function breakWatches(proxy, { dice, hits }) {
  const plural = dice.pick(WATCHED);
  const match = ({ watch, path }) => watch && path.endsWith(`/${plural}`);
  const release = proxy.holdWatches(match);
  await sleep(dice.between(200, 600));
  const cut = proxy.cutWatches(match);
  release();
  if (cut === 0) return;
  const expires = dice.chance(1 / 3);
  if (expires) proxy.inject(410, match, cut);
  hits.onWatch(expires ? "expired watch" : "broken watch", plural);
}

export async function spoilRequests(setting, steps) {
  const { cluster, dice, pace, hits, long } = setting;
  const { proxy, start } = await proxiedControllers(cluster);
  const controller = await start(ALONE);
  const required = REQUIRED.map((entry) => ({ ...entry, tries: [] }));
  const unmet = () => required.filter(({ tries }) => !tries.some((hasHit) => hasHit()));
  const stopSpoiling = proxy.intercept((request) => {
    if (request.watch) return;
    const due = unmet().find(({ match }) => match(request));
    const choices = Object.keys(request.method === "GET" ? REFUSALS : FAULTS);
    // Most retries get through, or the controller would spend its time backing off.
    const fault = due?.fault ?? dice.maybe(long && hits.wouldCount(request) ? 0.7 : 0.15, ...choices);
    if (!fault) return;
    const hasHit = () => fault in REFUSALS || request.status < 300;
    due?.tries.push(hasHit);
    hits.onRequest(fault, request, hasHit);
    return FAULTS[fault](dice);
  });
  for (let step = 0; step < steps; step++) {
    pace.step();
    await breakWatches(proxy, setting);
  }
  // A large history is behind its pace by now. Spoil the work that is left over, until it is a trickle.
  for (let before = -Infinity; long && hits.total() > before + 20; ) {
    before = hits.total();
    for (let round = 0; round < 10; round++) await breakWatches(proxy, setting);
  }
  await expect.poll(() => unmet().map(({ fault, target }) => `${fault}: ${target}`)).toEqual([]);
  // The next controller could not know of a write that is still on its way.
  stopSpoiling();
  await sleep(LATEST_MS);
  expect((await controller.kill()).code, controller.output.stderr).toBeNull();
}
