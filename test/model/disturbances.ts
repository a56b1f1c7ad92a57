import { randomPolicies } from "./cluster/admission.js";
import { breakApp } from "./cluster/application.js";
import { isChild, isDeleting, isNamespaceDeleted, isReady } from "./cluster/store.js";
import { scheduleWorkload } from "./cluster/workloads.js";
import { isValid, MAX_PARALLELS, NODE_NAMES, RESERVED, randomLabels, randomNode, WINDOWS } from "./specs.js";

export function edit(run, change, { store }) {
  store.update(run, { spec: { ...run.spec, ...change }, metadata: { generation: run.metadata.generation + 1 } });
}

export const toOne = (kind, disturb) => (world) => {
  const object = world.dice.pick(world.store.list(kind));
  if (object) disturb(object, world);
};

const editing = (changeOf) =>
  toOne("ClusterJob", (run, world) => {
    const change = !isDeleting(run) && changeOf(run, world.dice);
    if (change && isValid({ ...run.spec, ...change })) edit(run, change, world);
  });

function deleteChild(child, world) {
  const { store, dice, history } = world;
  if (isChild(child)) history.deletedByOthers(child);
  store.delete(child, { foreground: child.kind === "Job" && dice.chance(0.5) });
}

function deleteRun(run, { store, history }) {
  history.deletedByOthers(run);
  store.delete(run);
}

/** Lists the canaries or any one node, or takes all off the list. */
function changeSkips({ spec: { skipNodes = [] }, status }, dice) {
  const first = status?.nodeGroups?.[0]?.nodes ?? [];
  const more = dice.pick([first, first, [dice.pick(NODE_NAMES)]]);
  return { skipNodes: dice.chance(0.15) ? [] : [...new Set([...skipNodes, ...more])] };
}

/** What an administrator does for a run that waits because too many nodes are out. */
export function repairNodes(world) {
  for (const node of world.store.list("Node")) world.machines.setReady(node, true);
  for (const node of world.store.list("Node")) uncordon(node, world, 0);
}

function addNode(name, world) {
  if (!world.store.get("Node", name)) world.store.create(randomNode(name, world));
}

function recreateNode(node, world) {
  world.store.delete(node);
  addNode(node.metadata.name, world);
}

function deleteNamespace({ store, dice }) {
  if (isNamespaceDeleted(store) || !dice.chance(0.3)) return;
  store.create({ kind: "Namespace", metadata: { name: "default" }, status: { phase: "Terminating" } });
}

const cordon = (node, { store }) => store.update(node, { spec: { ...node.spec, unschedulable: true } });

/** The administrator sometimes cordons the node again at once, too quickly for any pass to see it uncordoned. */
function uncordon(node, world, cordonsAgain = 0.4) {
  if (!node?.spec.unschedulable) return;
  world.history.noteAboutNode(node.metadata.name, "uncordoned");
  world.store.update(node, { spec: { ...node.spec, unschedulable: undefined } });
  scheduleWorkload(world);
  if (world.dice.chance(cordonsAgain)) cordon(node, world);
}

// All that people and accidents do to a world, each with its weight. Every edit is one that the API server allows.
const ANYWHERE = {
  restart: [5, (world) => world.restartController()],
  stallWatch: [5, ({ controller, dice }) => dice.pick([...controller.watches.values()]).stall()],
  flapNode: [4, toOne("Node", (node, { machines }) => machines.setReady(node, !isReady(node)))],
  healNode: [3, toOne("Node", (node, { machines }) => machines.setReady(node, true))],
  deleteNode: [1, toOne("Node", (node, { store }) => store.delete(node))],
  addNode: [1, (world) => addNode(world.dice.pick(NODE_NAMES), world)],
  recreateNode: [1, toOne("Node", recreateNode)],
  relabelNode: [
    1,
    toOne("Node", (node, { store, dice }) =>
      store.update(node, { metadata: { labels: randomLabels(node.metadata.name, dice) } }),
    ),
  ],
  taintNode: [
    1,
    toOne("Node", (node, { store }) =>
      store.update(node, { spec: { ...node.spec, taints: node.spec.taints ? undefined : RESERVED } }),
    ),
  ],
  changePolicies: [2, (world) => Object.assign(world, { policies: randomPolicies(world.dice) })],
  deleteNamespace: [1, deleteNamespace],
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
  changeSkips: [2, editing(changeSkips)],
  breakApp: [3, toOne("Deployment", breakApp)],
  cancel: [1, editing(() => ({ cancel: true }))],
  deleteRun: [1, toOne("ClusterJob", (run, world) => world.dice.chance(0.3) && deleteRun(run, world))],
  retry: [
    8,
    editing(
      ({ spec, status }) =>
        status?.phase === "Failed" && status.attempt === spec.attempt && { attempt: spec.attempt + 1, cancel: false },
    ),
  ],
};

const WITH_MAINTENANCE = {
  addWorkload: [5, (world) => scheduleWorkload(world)],
  cordon: [2, toOne("Node", cordon)],
  uncordon: [4, toOne("Node", uncordon)],
  powerCut: [1, toOne("Node", (node, { machines }) => machines.reboot(node, 0))],
};

/** Lists each as often as its weight says. */
export const byWeight = (table) =>
  Object.entries(table).flatMap(([name, [weight, act]]) => Array(weight).fill({ name, act }));

export const disturbancesOf = ({ maintenance }) => byWeight({ ...ANYWHERE, ...(maintenance && WITH_MAINTENANCE) });

const INTERRUPTIONS = {
  cancel: [6, (run, _, world) => edit(run, { cancel: true }, world)],
  deleteRun: [5, (run, _, world) => deleteRun(run, world)],
  uncordon: [3, (_, node, world) => uncordon(node, world)],
  recreateNode: [1, (_, node, world) => node && recreateNode(node, world)],
};

/** An actor that interferes once a run shows a certain step. Chance alone seldom hits the short steps. */
export function randomInterruption(dice) {
  let step = dice.maybe(
    0.6,
    "Checking",
    "Draining",
    "RunningTask",
    "RunningTask",
    "Rebooting",
    "Rebooting",
    "Rebooting",
    "Verifying",
  );
  const interruption = dice.pick(byWeight(INTERRUPTIONS));
  return function* (world) {
    for (const run of step ? world.store.list("ClusterJob") : []) {
      const result = run.status?.results.find(({ reason }) => reason === step);
      if (isDeleting(run) || !result) continue;
      const act = () => {
        step = undefined;
        world.log(() => `! ${interruption.name}`);
        interruption.act(run, world.store.get("Node", result.nodes[0]), world);
      };
      yield { act };
    }
  };
}

/** An actor that may take one node down during a soak, which chance alone seldom does. */
export function randomSoakOutage(dice) {
  let isDue = dice.chance(0.4);
  return function* ({ store, machines }) {
    const run = isDue && store.list("ClusterJob").find(({ status }) => status?.reason === "Soaking");
    const node = run && store.get("Node", run.status.results.find(({ state }) => state === "Succeeded")?.nodes.at(-1));
    const act = () => {
      isDue = false;
      machines.setReady(node, false);
    };
    if (node) yield { act };
  };
}
