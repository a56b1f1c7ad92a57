import { expect, onTestFinished, test, vi } from "vitest";
import { install } from "../../src/kit/install/install.js";
import { serviceAccountOf } from "../../src/kit/install/objects.js";
import { operator } from "../../src/operator.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { createFleet, EXECUTORS, startController } from "../support/cluster.js";

// Its estimate of a validation rule's cost is stricter, so it may refuse a CRD that newer versions accept.
test("the oldest supported Kubernetes takes the CRDs and runs a task", { timeout: 600_000 }, async () => {
  vi.stubEnv("CLUSTERJOB_KUBERNETES_VERSION", "1.30");
  const sandbox = await startSandbox({ nodes: 0, simulate: true });
  onTestFinished(() => sandbox.stop());
  await install(sandbox.client, operator, { withoutDeployment: true });
  const controller = await startController(await sandbox.kubeconfigFor(serviceAccountOf(operator)));
  onTestFinished(controller.kill);

  for (const executor of EXECUTORS) {
    const fleet = await createFleet(sandbox, 4, {}, { executor });
    const batch = { firstSizes: [1, "50%"], order: "alphabetical" };
    const status = await (await fleet.submit({ strategy: { type: "batch", batch } })).ended();
    expect(status).toMatchObject({ phase: "Completed", groups: [["a"], ["b", "c"], ["d"]] });
    expect(fleet.started()).toEqual(["a", "b", "c", "d"]);
  }
});
