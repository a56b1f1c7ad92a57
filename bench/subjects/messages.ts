import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { NAMESPACE, secondsOf } from "../harness/cluster.js";
import type { Measure } from "../harness/measure.js";
import { environmentFor } from "../harness/process.js";
import { RUN } from "../harness/workload.js";
import { startController, timeRun } from "./product.js";

/** Measures the largest possible status. Fails unless every state is recorded, and the run can still be edited and deleted. */
export const measureMessages: Measure = async (cluster, workload, programs) => {
  const { client, nodes } = cluster;
  cluster.simulated.script(NAMESPACE, () => ({ exitCode: 0, message: randomBytes(2048).toString("hex") }));
  const controller = await startController(cluster, programs);
  const times = await timeRun(cluster, workload);
  const figures = await controller.finish(nodes.length);

  const run = await client.get(ClusterJob, RUN);
  const recorded = new Set(run.status?.results?.flatMap(({ state, nodes }) => (state === "Succeeded" ? nodes : [])));
  if (!nodes.every((node) => recorded.has(node))) throw new Error(`Only ${recorded.size} states are recorded.`);

  const settings = { env: environmentFor(cluster.kubeconfig), maxBuffer: Infinity };
  const timeCommand = (...args: string[]) =>
    secondsOf(() => promisify(execFile)(process.execPath, [programs.program, ...args], settings));
  const statusSeconds = await timeCommand("status", RUN.name);
  const planSeconds = await timeCommand("plan", "--image", "busybox:1.36", "--batch", "10", "--", "true");

  await startController(cluster, { ...programs, nodeFlags: [] });
  await client.patch(ClusterJob, RUN, { metadata: { labels: { edited: "yes" } }, spec: { suspend: true } });
  await client.delete(ClusterJob, RUN);
  while (await client.find(ClusterJob, RUN)) await sleep(500);
  return { ...times, ...figures, objectKiB: Buffer.byteLength(JSON.stringify(run)) / 1024, statusSeconds, planSeconds };
};
