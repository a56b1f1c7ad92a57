import { expect, onTestFinished, test, vi } from "vitest";
import { NodeSetup } from "../../api/node-setup.js";
import { viewNode } from "../../nodes/view.js";
import { nodeSource } from "../../run/controller/sources.js";
import { SetupDriver } from "./driver.js";

const startupTaint = "example.com/not-set-up";
const creationTimestamp = "2030-01-01T00:00:00Z";

test("new nodes get their run although a look at all their pods takes longer than one look is valid", async () => {
  vi.useFakeTimers({ toFake: ["Date"], now: new Date(creationTimestamp) });
  onTestFinished(() => vi.useRealTimers());
  const jobTemplate = { spec: { template: { spec: { containers: [{ name: "task", image: "task" }] } } } };
  const clusterJobTemplate = { spec: { jobTemplate, strategy: { type: "all" } } };
  let setup = {
    metadata: { name: "ca", namespace: "default", uid: "setup", generation: 1, creationTimestamp },
    spec: NodeSetup.definition.spec.parse({ clusterJobTemplate, startupTaint }),
  };
  const nodes = Array.from({ length: 40 }, (_, index) =>
    viewNode({
      metadata: { name: `node-${index}`, uid: `uid-${index}`, creationTimestamp },
      spec: { taints: [{ key: startupTaint, effect: "NoSchedule" }] },
      status: { conditions: [{ type: "Ready", status: "True" }] },
    }),
  );
  const created = [];
  const context = {
    cache: (source) => ({ values: () => (source === nodeSource ? nodes : []), indexed: () => [] }),
    client: {
      async list() {
        vi.advanceTimersByTime(1000);
        return [];
      },
      async create(_kind, run) {
        created.push(run);
        return run;
      },
    },
    writeStatus: async (status) => {
      setup = { ...setup, status };
    },
    setFinalizer: async () => {},
    record() {},
  };

  const driver = new SetupDriver(setup.metadata);
  for (let passes = 0; passes < 10 && created.length === 0; passes++) await driver.reconcile(setup, context);
  expect(created.map(({ spec }) => spec.nodeNames.length)).toEqual([40]);
});
