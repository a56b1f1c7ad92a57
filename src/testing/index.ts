// The public API of clusterjob/testing. Other people's tests use these names, so ../kit/index.test.ts pins the list.

export type { CustomResourceDefinition } from "../kit/core/builtins.js";
export type { NodeOptions } from "../sandbox/simulated/node-object.js";
export type {
  Execution,
  LogRequest,
  LogScript,
  Obstacle,
  Outcome,
  StartScript,
  StopScript,
  TaskScript,
} from "../sandbox/simulated/scripts.js";
export type { SimulatedNodes } from "../sandbox/simulated/simulated-nodes.js";
export type { CrdSource } from "./crds.js";
export { checkRoundTrip } from "./round-trip.js";
export { startTestCluster, type TestCluster, type TestClusterOptions } from "./test-cluster.js";
