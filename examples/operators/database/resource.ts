import { condition, defineResource, type ObjectOf, withRules, z } from "clusterjob/kit";

const unchanged = (message: string) => ({ rule: "self == oldSelf", message });
const size = z.string().regex(/^[1-9][0-9]{0,5}(Mi|Gi|Ti)$/);

export const Database = defineResource({
  group: "myapp.example.com",
  version: "v1",
  kind: "Database",
  shortNames: ["db"],
  spec: z.object({
    engine: withRules(z.enum(["postgresql", "mysql"]), unchanged("engine cannot change; create another Database")),
    replicas: z.int().min(1).max(10).describe("The number of pods, with the primary."),
    image: z.string().min(1).optional().describe("Default: the engine's official image."),
    // A StatefulSet's claim templates are immutable.
    storage: withRules(size, unchanged("storage cannot change; resize the volume claims themselves"))
      .default("1Gi")
      .describe("The size of each pod's volume."),
  }),
  status: z.object({
    phase: z.enum(["Pending", "Running"]),
    readyReplicas: z.int(),
    conditions: z.array(condition),
  }),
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
