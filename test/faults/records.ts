import { expect, vi } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { RUN_LABEL } from "../../src/api/names.js";
import { readRecord } from "../../src/run/controller/records/pages.js";
import { runLabelValue } from "../../src/run/task/child-identity.js";
import { roleOf } from "./roles.js";

/** Kubernetes gives times in whole seconds. */
const floor = (time) => time - (time % 1000);

const logOn = (fullName) => `it went wrong on ${fullName}\n`;

/** The outcome of every task that fails. */
export const failureOn = (fleet, node) => ({ exitCode: 7, log: logOn(fleet.full(node)) });

/** `pods` are what the node ran in this attempt, and the last is the task. Tells whether the entry has its output. */
function expectEntry(entry, pods, { run, outputs }) {
  const label = `${entry.node} in attempt ${entry.attempt} of ${run.metadata.name}`;
  const { exitCode, endedAt } = pods.at(-1);
  expect(entry.state, label).toBe(exitCode === 0 ? "Succeeded" : "Failed");
  // A node can be back from its reboot before its pod has shown an exit code.
  const mayLackCode = exitCode === 0 && run.spec.maintenance?.awaitReboot;
  expect(entry.exitCode, label).toBeOneOf(mayLackCode ? [0, undefined] : [exitCode]);
  expect(entry.start, label).toBeGreaterThanOrEqual(Date.parse(run.metadata.creationTimestamp));
  expect(entry.start, label).toBeLessThanOrEqual(pods[0].startedAt);
  expect(entry.end, label).toBeGreaterThanOrEqual(floor(endedAt));
  expect(floor(entry.end), label).toBeLessThanOrEqual(Date.parse(run.status.completionTime));

  const texts = entry.logs?.map(({ hash }) => outputs.get(hash));
  if (exitCode === 0) expect(texts, label).toBeUndefined();
  // A fault may hit the request for the log, and the sweeper may get to the pod first.
  else if (!texts) expect(["NoAnswer", "Gone"], label).toContain(entry.missing);
  else expect(texts, label).toEqual([logOn(entry.node)]);
  return texts !== undefined;
}

/** Judges the record of every run by the nodes' own. Call it when all runs have ended. */
export async function verifyRecords({ client, simulated }) {
  let withOutput = 0;
  for (const run of await client.list(ClusterJob)) {
    const { name, namespace } = run.metadata;
    const executions = simulated.executions.filter(
      (execution) =>
        execution.namespace === namespace &&
        roleOf(execution) === "task" &&
        execution.labels[RUN_LABEL] === runLabelValue(name),
    );
    const podsPerAttempt = run.spec.maintenance?.check ? 2 : 1;
    // After a long outage of the API server, a record may be written later than status.
    const { entries, outputs } = await vi.waitFor(
      async () => {
        const record = await readRecord(client, run);
        const recorded = [...record.entries.values()].flat().flatMap(({ node }) => Array(podsPerAttempt).fill(node));
        expect(recorded.sort(), `the entries of ${namespace}/${name}`).toEqual(
          executions.map(({ node }) => node).sort(),
        );
        return record;
      },
      { timeout: 30_000, interval: 500 },
    );
    for (const [node, attempts] of entries) {
      const pods = executions.filter((execution) => execution.node === node);
      for (const entry of attempts)
        if (expectEntry(entry, pods.splice(0, podsPerAttempt), { run, outputs })) withOutput++;
    }
  }
  expect(withOutput, "failures whose output was kept").toBeGreaterThan(0);
}
