// clusterjob/testing. Each export is a promise, and ../kit/index.test.ts pins the list.
export type { SimulatedNodes } from "../sandbox/simulated/simulated-nodes.js";
export { startTestCluster, type TestCluster, type TestClusterOptions } from "./test-cluster.js";
