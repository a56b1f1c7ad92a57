import { setTimeout as sleep } from "node:timers/promises";
import { parse } from "yaml";
import sample from "../../../examples/hello.yaml";
import { ClusterJob } from "../../api/cluster-job.js";
import { type InputOf, UserError } from "../../kit/index.js";
import type { Sandbox } from "../../sandbox/sandbox.js";
import { printLogs } from "../logs/print.js";

const TIMEOUT_SECONDS = 120;

/** Runs examples/hello.yaml and prints its progress and output. Resolves to whether it completed. */
export async function runSample({ client, simulated }: Sandbox, signal: AbortSignal): Promise<boolean> {
  const manifest: InputOf<typeof ClusterJob> = parse(sample);
  let run = await client.create(ClusterJob, { ...manifest, metadata: { ...manifest.metadata, namespace: "default" } });
  console.error(`Created ClusterJob ${run.metadata.name} from examples/hello.yaml`);

  const deadline = Date.now() + TIMEOUT_SECONDS * 1000;
  let started = 0;
  let ended = 0;
  while (run.status?.phase !== "Completed" && run.status?.phase !== "Failed") {
    if (Date.now() > deadline) {
      const cause = run.status?.message ?? "it has no status";
      throw new UserError(
        `The sample has not ended after ${TIMEOUT_SECONDS} s: ${cause}\n` +
          "To look into it, start `clusterjob sandbox` and apply examples/hello.yaml.",
      );
    }
    await sleep(100);
    signal.throwIfAborted();
    run = await client.get(ClusterJob, run.metadata);
    const { nodeGroups = [], waitGroups = nodeGroups.length, completedGroups = 0, failedGroups = 0 } = run.status ?? {};
    for (const [index, { name, nodes }] of nodeGroups.entries()) {
      if (index === started && index < nodeGroups.length - waitGroups) {
        console.error(`Group ${name} started on ${nodes.join(", ")}`);
        started++;
      }
      if (index === ended && index < completedGroups + failedGroups) {
        if (!simulated) await printLogs(client, run, { nodes, signal });
        console.error(`Group ${name} ended`);
        ended++;
      }
    }
  }

  const { phase, message } = run.status;
  if (simulated) console.error("Simulated nodes run no containers, so there is no output to show.");
  console.log(`ClusterJob ${run.metadata.name}: ${phase}${message ? `. ${message}` : ""}`);
  return phase === "Completed";
}
