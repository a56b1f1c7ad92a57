import { expect, test, vi } from "vitest";
import { podView, snapshotOf } from "../../../../test/support/snapshots.js";
import { OutputCollector } from "./collector.js";

test.for([
  ["no longer counts an output that the record has taken", 100, undefined],
  ["goes on counting one that does not fit, so that memory stays bounded", 99, "OverBudget"],
])("the collector %s", async ([, room, missing]) => {
  const { run } = snapshotOf();
  const [{ name }] = run.spec.jobTemplate.spec.template.spec.containers;
  const client = { stream: async ({ path }) => [Buffer.from(path.padEnd(100, "."))] };
  const collector = new OutputCollector(client, run, () => room);
  async function read(node) {
    const pod = podView(node, { end: {}, state: { containers: [{ name, started: true }] } });
    const capture = collector.read(pod, { ofFailure: true, notBefore: 0 });
    await vi.waitUntil(() => capture.isDone);
    return capture;
  }

  collector.handOver([await read("a")]);
  expect((await read("b")).missing).toBe(missing);
});
