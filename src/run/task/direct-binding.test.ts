import { expect, it } from "vitest";
import { needsNoScheduler } from "./direct-binding.js";

it.each([
  { schedulerName: "volcano" },
  { schedulingGates: [{ name: "wait" }] },
  { affinity: { podAffinity: {} } },
  { affinity: { podAntiAffinity: {} } },
  { topologySpreadConstraints: [{}] },
  { resourceClaims: [{}] },
  { schedulingGroup: {} },
  { workloadRef: {} },
  { containers: [{ resources: { limits: { "nvidia.com/gpu": 1 } } }] },
  { runtimeClassName: "kata" },
  { volumes: [{ persistentVolumeClaim: {} }] },
  { volumes: [{ ephemeral: {} }] },
])("leaves a pod with %j to the scheduler", (spec) => expect(needsNoScheduler(spec)).toBe(false));

it.each([{}, { schedulerName: "default-scheduler" }, { nodeSelector: { a: "b" } }, { volumes: [{ hostPath: {} }] }])(
  "binds a pod with %j outright",
  (spec) => expect(needsNoScheduler(spec)).toBe(true),
);
