import { execFile } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { DEFAULT_IMAGE } from "../../src/cli/input/run-flags.js";
import { type Cluster, secondsOf } from "../harness/cluster.js";
import { type Measure, medianOf } from "../harness/measure.js";
import { environmentFor } from "../harness/process.js";
import { startController } from "./product.js";

// The kubelet looks at its containers once a second, so single times spread by that much.
const ROUNDS = 15;

async function call({ kubeconfig, directory }: Cluster, program: string, ...args: string[]): Promise<string> {
  const env = { ...environmentFor(kubeconfig), KUBECACHEDIR: join(directory, "kubectl-cache") };
  return (await promisify(execFile)(program, args, { env })).stdout;
}

async function timeOutput({ nodes }: Cluster, print: () => Promise<string>): Promise<number> {
  let output = "";
  const seconds = await secondsOf(async () => {
    output = await print();
  });
  if (output.match(/load average/g)?.length !== nodes.length) throw new Error(`Not one line for each node:\n${output}`);
  return seconds;
}

async function timeKubectl(cluster: Cluster, round: number): Promise<number> {
  const items = cluster.nodes.map((nodeName) => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: `plain-${round}-${nodeName}`, labels: { round: String(round) } },
    spec: {
      nodeName,
      restartPolicy: "Never",
      containers: [{ name: "task", image: DEFAULT_IMAGE, command: ["uptime"] }],
    },
  }));
  const file = join(cluster.directory, "pods.json");
  await writeFile(file, JSON.stringify({ apiVersion: "v1", kind: "List", items }));
  return timeOutput(cluster, async () => {
    await call(cluster, cluster.kubectl, "create", "-f", file);
    await call(cluster, cluster.kubectl, "wait", "--for=jsonpath={.status.phase}=Succeeded", "-f", file);
    return call(cluster, cluster.kubectl, "logs", "--prefix", "-l", `round=${round}`);
  });
}

/** Times `run -- uptime` in turn with kubectl, which creates the same pods, awaits them and reads their logs. */
export const measureUptime: Measure = async (cluster, _workload, programs) => {
  const controller = await startController(cluster, programs);
  const ours: number[] = [];
  const plain: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    ours.push(
      await timeOutput(cluster, () => call(cluster, process.execPath, programs.program, "run", "--", "uptime")),
    );
    plain.push(await timeKubectl(cluster, round));
  }
  await controller.stop();
  return { seconds: medianOf(ours), kubectlSeconds: medianOf(plain) };
};
