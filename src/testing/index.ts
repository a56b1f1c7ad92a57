// The public API of clusterjob/testing. Other people's tests use these names, so ../kit/index.test.ts pins the list.
export type { SimulatedNodes } from "../sandbox/simulated/simulated-nodes.js";
export { checkRoundTrip } from "./round-trip.js";
export type { CrdSource } from "./crds.js";
export { startTestCluster, type TestCluster, type TestClusterOptions } from "./test-cluster.js";
