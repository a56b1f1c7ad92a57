import { RETRY_ANNOTATION } from "../../../src/api/names.js";
import { isChild, isDeleting, isReady, isRunning } from "../cluster/store.js";
import { byWeight, edit, toOne } from "../disturbances.js";
import { identityOf } from "../history.js";
import { hasTaint, jobTemplateOf, NODE_NAMES, randomNode } from "./specs.js";

/** Changes the manifest in Git, and the NodeSetup too if it exists. */
export function change(name, { spec = {}, template = {}, retry }, { manifests, store, history }) {
  history.noteRequest(name, retry ? "retry" : "change");
  const manifest = manifests.get(name);
  const clusterJobTemplate = { spec: { ...manifest.spec.clusterJobTemplate.spec, ...template } };
  if (retry) manifest.metadata = { ...manifest.metadata, annotations: { [RETRY_ANNOTATION]: retry } };
  else manifest.spec = JSON.parse(JSON.stringify({ ...manifest.spec, ...spec, clusterJobTemplate }));
  const setup = store.get("NodeSetup", name);
  if (!setup || isDeleting(setup)) return;
  const generation = setup.metadata.generation + (retry ? 0 : 1);
  store.update(setup, { spec: manifest.spec, metadata: { annotations: manifest.metadata.annotations, generation } });
}

const changing = (changeOf) => (world) => {
  const name = world.dice.pick([...world.manifests.keys()]);
  change(name, changeOf(world, world.manifests.get(name).spec), world);
};

export function createMissingSetups({ manifests, store }) {
  for (const [name, manifest] of manifests) if (!store.get("NodeSetup", name)) store.create(manifest);
}

export function addWorkload(node, { store }) {
  const name = `app-${node.metadata.uid}`;
  if (node.spec.taints.length > 0 || store.get("Pod", name)) return;
  const spec = { nodeName: node.metadata.name };
  store.create({ kind: "Pod", metadata: { name, namespace: "apps" }, spec, status: { phase: "Running" } });
}

function join(name, world) {
  const { store, dice, taints } = world;
  if (!store.get("Node", name)) store.create(randomNode(name, dice.chance(0.8) ? taints : [], world));
}

function leave(node, { store }) {
  store.delete(node);
  for (const pod of store.list("Pod")) {
    if (!isChild(pod) && pod.spec.nodeName === node.metadata.name) store.delete(pod, { force: true });
  }
}

function putTaintBack(node, { store, dice, taints }) {
  const key = dice.pick(taints);
  if (!key || hasTaint(node, key)) return;
  store.update(node, { spec: { ...node.spec, taints: [...node.spec.taints, { key, effect: "NoSchedule" }] } });
}

/** Chance alone seldom hits a node that a boot makes run again. */
function bootSetUpNode({ store, dice, history, machines }) {
  const isSetUp = (node) => history.tasksOn(node, "one").at(-1)?.succeeded;
  const node = dice.pick(store.list("Node").filter(isSetUp));
  if (node) machines.reboot(node, 0);
}

/** Does something to the run of a task that is running. */
const inMidTask = (situation, act) => (world) => {
  const pod = world.dice.pick(world.store.children("Pod").filter(isRunning));
  const run = pod && world.store.get("ClusterJob", identityOf(pod).run);
  if (!run) return;
  world.count(`${situation} in mid-task`);
  act(run, world);
};

function deleteOwner(run, { store }) {
  const setup = store.get("NodeSetup", run.metadata.ownerReferences[0].name);
  if (setup) store.delete(setup);
}

export function approve(run, world) {
  const isDue = !run.status?.completionTime && !isDeleting(run) && run.spec.strategy.approval !== "None";
  if (isDue && run.spec.approvedGroupCount !== 1000) edit(run, { approvedGroupCount: 1000 }, world);
}

const scripts = (...names) => changing(({ dice }) => ({ template: { jobTemplate: jobTemplateOf(dice.pick(names)) } }));

export const DISTURBANCES = byWeight({
  restart: [5, (world) => world.restartController()],
  stallWatch: [5, ({ controller, dice }) => dice.pick([...controller.watches.values()]).stall()],
  join: [7, (world) => join(world.dice.pick(NODE_NAMES), world)],
  leave: [2, toOne("Node", leave)],
  recreateNode: [2, toOne("Node", (node, world) => [leave(node, world), join(node.metadata.name, world)])],
  flapNode: [2, toOne("Node", (node, { machines }) => machines.setReady(node, !isReady(node)))],
  healNode: [3, toOne("Node", (node, { machines }) => machines.setReady(node, true))],
  bootSetUpNode: [5, bootSetUpNode],
  boot: [2, toOne("Node", (node, { machines }) => machines.reboot(node, 0))],
  relabelNode: [
    1,
    toOne("Node", (node, { store, dice }) =>
      store.update(node, { metadata: { labels: { ...node.metadata.labels, pool: dice.pick(["main", "spare"]) } } }),
    ),
  ],
  addWorkload: [4, toOne("Node", addWorkload)],
  putTaintBack: [3, toOne("Node", putTaintBack)],
  liftTaintByHand: [1, toOne("Node", (node, { store }) => store.update(node, { spec: { ...node.spec, taints: [] } }))],
  edit: [5, scripts("second", "third", "bad")],
  revert: [4, scripts("first")],
  retry: [4, changing(({ now, history }) => ({ retry: `${now}-${history.requests.length}` }))],
  suspend: [2, changing(({ dice }) => ({ spec: { suspend: dice.chance(0.5) } }))],
  changeSelector: [
    1,
    changing(({ dice }) => ({ template: { nodeLabelSelector: dice.maybe(0.5, { matchLabels: { pool: "main" } }) } })),
  ],
  skip: [3, changing(({ dice }) => ({ template: { skipNodes: NODE_NAMES.filter(() => dice.chance(0.3)) } }))],
  approve: [3, toOne("ClusterJob", approve)],
  deleteRun: [1, toOne("ClusterJob", (run, { store }) => store.delete(run))],
  deleteBusyRun: [2, inMidTask("run deleted", (run, { store }) => store.delete(run))],
  deleteSetup: [1, toOne("NodeSetup", (setup, { store }) => store.delete(setup))],
  deleteBusySetup: [2, inMidTask("NodeSetup deleted", deleteOwner)],
  createSetups: [6, createMissingSetups],
});
