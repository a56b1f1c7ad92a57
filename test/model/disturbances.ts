import { formatTime } from "../../src/time/instants.js";
import { isChild, isDeleting, isReady } from "./cluster/store.js";
import { scheduleWorkload } from "./cluster/workloads.js";
import { exitOf, identityOf, podsOf } from "./history.js";
import { isValid, MAX_PARALLELS, NODE_NAMES, randomNode, WINDOWS } from "./specs.js";

export function edit(run, change, { store }) {
  store.update(run, { spec: { ...run.spec, ...change }, metadata: { generation: run.metadata.generation + 1 } });
}

const toOne = (kind, disturb) => (world) => {
  const object = world.dice.pick(world.store.list(kind));
  if (object) disturb(object, world);
};

const editing = (changeOf) =>
  toOne("ClusterJob", (run, world) => {
    const change = !isDeleting(run) && changeOf(run, world.dice);
    if (change && isValid({ ...run.spec, ...change })) edit(run, change, world);
  });

/** A check that is deleted in the second in which it exited 1 is not yet told from one that the deletion ended. */
function hasJustSaidNotNeeded(child, { history, now }) {
  const exits = podsOf(history.startsOf(identityOf(child))[0].check).map(exitOf);
  return exits.some((exit) => exit?.exitCode === 1 && exit.finishedAt === formatTime(now));
}

function deleteChild(child, world) {
  const { store, dice, history } = world;
  if (isChild(child) && hasJustSaidNotNeeded(child, world)) return;
  if (isChild(child)) history.deletedByOthers(child);
  store.delete(child, { foreground: child.kind === "Job" && dice.chance(0.5) });
}

function addNode(name, world) {
  if (!world.store.get("Node", name)) world.store.create(randomNode(name, world));
}

// All that people and accidents do to a world, each with its weight. Every edit is one that the API server allows.
const ANYWHERE = {
  restart: [5, (world) => world.restartController()],
  stallWatch: [5, ({ controller, dice }) => dice.pick([...controller.watches.values()]).stall()],
  flapNode: [4, toOne("Node", (node, { machines }) => machines.setReady(node, !isReady(node)))],
  healNode: [3, toOne("Node", (node, { machines }) => machines.setReady(node, true))],
  deleteNode: [1, toOne("Node", (node, { store }) => store.delete(node))],
  relabelNode: [
    1,
    toOne("Node", (node, world) =>
      world.store.update(node, { metadata: randomNode(node.metadata.name, world).metadata }),
    ),
  ],
  deleteJob: [3, toOne("Job", deleteChild)],
  deletePod: [3, toOne("Pod", deleteChild)],
  changeQuota: [2, (world) => Object.assign(world, { quotaFull: world.dice.chance(0.3) })],
  suspend: [3, editing(({ spec }) => ({ suspend: !spec.suspend }))],
  approve: [4, editing(({ spec }) => ({ approvedGroupCount: (spec.approvedGroupCount ?? 0) + 1 }))],
  changeWindows: [1, editing((_, dice) => ({ windows: dice.maybe(0.5, ...WINDOWS) }))],
  changeMaxParallel: [
    1,
    editing(({ spec }, dice) => ({ strategy: { ...spec.strategy, maxParallel: dice.maybe(0.8, ...MAX_PARALLELS) } })),
  ],
  changeBudget: [
    1,
    editing(({ spec }, dice) => spec.failureStrategy === "exit" && { maxFailures: dice.between(0, 3) }),
  ],
  cancel: [1, editing(() => ({ cancel: true }))],
  deleteRun: [1, toOne("ClusterJob", (run, { store, dice }) => dice.chance(0.3) && store.delete(run))],
  retry: [
    8,
    editing(
      ({ spec, status }) =>
        status?.phase === "Failed" && status.attempt === spec.attempt && { attempt: spec.attempt + 1, cancel: false },
    ),
  ],
};

// A drain does not yet notice that its node was replaced by another of the same name.
const WITHOUT_MAINTENANCE = {
  addNode: [1, (world) => addNode(world.dice.pick(NODE_NAMES), world)],
  recreateNode: [1, toOne("Node", (node, world) => [world.store.delete(node), addNode(node.metadata.name, world)])],
};

// Nobody uncordons a node: a run does not yet notice that its cordon was lifted.
const WITH_MAINTENANCE = {
  addWorkload: [5, (world) => scheduleWorkload(world)],
  cordon: [1, toOne("Node", (node, { store }) => store.update(node, { spec: { ...node.spec, unschedulable: true } }))],
  powerCut: [1, toOne("Node", (node, { machines }) => machines.reboot(node, 0))],
};

/** Each is listed as often as its weight says. */
export const disturbancesOf = ({ maintenance }) =>
  Object.entries({ ...ANYWHERE, ...(maintenance ? WITH_MAINTENANCE : WITHOUT_MAINTENANCE) }).flatMap(
    ([name, [weight, act]]) => Array(weight).fill({ name, act }),
  );

/** An actor that cancels or deletes a run once it shows a certain step. Chance alone seldom hits the short steps. */
export function randomInterruption(dice) {
  let step = dice.maybe(0.5, "Checking", "Draining", "RunningTask", "Rebooting", "Rebooting");
  const deletes = dice.chance(0.4);
  return function* (world) {
    for (const run of step ? world.store.list("ClusterJob") : []) {
      if (isDeleting(run) || !run.status?.results.some(({ reason }) => reason === step)) continue;
      const act = () => {
        step = undefined;
        if (deletes) world.store.delete(run);
        else edit(run, { cancel: true }, world);
      };
      yield { act };
    }
  };
}
