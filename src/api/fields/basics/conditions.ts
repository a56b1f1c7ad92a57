import { z } from "zod";
import type { condition } from "../../../kit/index.js";

// The kit's condition, without its patterns for type and reason: our CRDs never refuse what they once accepted.
const anyCondition: typeof condition = z.object({
  type: z.string().max(316),
  status: z.enum(["True", "False", "Unknown"]),
  reason: z.string().min(1).max(1024),
  message: z.string().max(32768),
  lastTransitionTime: z.iso.datetime({ offset: true }),
  observedGeneration: z.int().min(0).optional(),
});

export const conditions = z
  .array(anyCondition)
  .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] });
