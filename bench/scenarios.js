import { measureFatNodes } from "./fat-nodes.js";
import { measureFloor } from "./floor.js";
import { measureIdle } from "./idle.js";
import { measureMessages } from "./messages.js";
import { measureBesideJob } from "./neighbour.js";
import { PEERS } from "./peer.js";
import { measureProduct } from "./product.js";
import { measureBesideSmallRun } from "./small-run.js";

const alone = { product: measureProduct };
const withFloor = { ...alone, floor: measureFloor };
const withPeers = { ...withFloor, ...PEERS };

/** A subject is a function that measures on a new cluster, and resolves with its figures. */
export const SCENARIOS = {
  "pod-1000": { executor: "Pod", nodes: 1000, subjects: withPeers },
  "pod-5000": { executor: "Pod", nodes: 5000, subjects: withPeers },
  "pod-200-batches": { executor: "Pod", nodes: 200, batch: 10, subjects: withPeers },
  "job-200": { executor: "Job", nodes: 200, subjects: withFloor },
  "job-20-serial": { executor: "Job", nodes: 20, batch: 1, subjects: withFloor },
  "pod-500": { executor: "Pod", nodes: 500, subjects: alone },
  "pod-500-batches": { executor: "Pod", nodes: 500, batch: 10, subjects: alone },
  "pod-5000-batches": { executor: "Pod", nodes: 5000, batch: 10, subjects: alone },
  "job-1000": { executor: "Job", nodes: 1000, subjects: { product: measureBesideJob } },
  "beside-5000": { executor: "Pod", nodes: 5000, subjects: { product: measureBesideSmallRun } },
  "fat-5000": { executor: "Pod", nodes: 5000, subjects: { product: measureFatNodes } },
  idle: { executor: "Pod", nodes: 5000, subjects: { product: measureIdle } },
  "messages-5000": { executor: "Pod", nodes: 5000, nameLength: 60, subjects: { product: measureMessages } },
};
