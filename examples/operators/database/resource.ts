import { condition, defineResource, type ObjectOf, withRules, z } from "clusterjob/kit";

const unchanged = (message: string) => ({ rule: "self == oldSelf", message });

// A StatefulSet's claim templates are immutable, so these two are.
export const size = withRules(
  z.string().regex(/^[1-9][0-9]{0,5}(Mi|Gi|Ti)$/),
  unchanged("storage cannot change; resize the volume claims themselves"),
)
  .default("1Gi")
  .describe("The size of each pod's volume.");
export const className = withRules(z.string().min(1).max(253), unchanged("the storage class cannot change"))
  .optional()
  .describe("Default: the cluster's default StorageClass.");

/** A rule on an optional field does not run when the field is added or removed, so its parent needs this one. */
export const neverAddedOrRemoved = (field: string) => ({
  rule: `has(self.${field}) == has(oldSelf.${field})`,
  message: `${field} cannot change`,
});

/** The fields of the spec that every version has. */
export const commonSpec = z.object({
  engine: withRules(z.enum(["postgresql", "mysql"]), unchanged("engine cannot change; create another Database")),
  replicas: z.int().min(1).max(10).describe("The number of pods, with the primary."),
  image: z.string().min(1).optional().describe("Default: the engine's official image."),
});

/** The version that is stored, and that the controller and the webhook work with. */
export const Database = defineResource({
  group: "myapp.example.com",
  version: "v1",
  kind: "Database",
  shortNames: ["db"],
  spec: withRules(commonSpec.extend({ storage: size, storageClass: className }), neverAddedOrRemoved("storageClass")),
  status: z.object({
    phase: z.enum(["Pending", "Running"]),
    replicas: z.int().optional().describe("How many pods exist."),
    readyReplicas: z.int(),
    selector: z.string().optional().describe("Selects the pods, for an autoscaler."),
    conditions: z.array(condition),
  }),
  scale: { spec: ".spec.replicas", status: ".status.replicas", selector: ".status.selector" },
  rules: [
    {
      // Service names start with this name. The StatefulSet also adds 11 characters to it in a label, which allows 63.
      rule: "self.metadata.name.matches('^[a-z][-a-z0-9]{0,51}$')",
      message: "the name must start with a letter, and have no dots and at most 52 characters",
    },
  ],
  columns: [
    { name: "Engine", type: "string", jsonPath: ".spec.engine" },
    { name: "Replicas", type: "integer", jsonPath: ".spec.replicas" },
    { name: "Ready", type: "integer", jsonPath: ".status.readyReplicas" },
    { name: "Phase", type: "string", jsonPath: ".status.phase" },
    { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
  ],
});

export type Database = ObjectOf<typeof Database>;
