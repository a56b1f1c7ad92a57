import * as z from "zod";
import { envVar, withRules } from "../../kit/index.js";

const objectName = z.string().min(1).max(253);

const source = z.object({
  name: objectName.describe("Its name, in the run's namespace."),
  optional: z.boolean().optional().describe("If true, it may be missing."),
});

const envFrom = z.object({
  prefix: z.string().max(253).optional().describe("Goes before each key."),
  configMapRef: source.optional().describe("A ConfigMap."),
  secretRef: source.optional().describe("A Secret."),
});

/** The pod of a probe or a hook. It runs beside the tasks, on any node and without privileges. */
export const sidePod = z.object({
  image: z.string().min(1).max(1024).describe("The container's image. It runs as the user 65534."),
  command: z.array(z.string()).min(1).optional().describe("Without it, the image's own."),
  env: z.array(envVar).max(64).optional().describe("Variables, as in a container."),
  envFrom: z.array(envFrom).max(16).optional().describe("ConfigMaps and Secrets whose keys become variables."),
  serviceAccountName: objectName.optional().describe("Without it, the pod gets no token for the API server."),
  imagePullSecrets: z
    .array(source.pick({ name: true }))
    .max(16)
    .optional()
    .describe("Secrets for pulling the image."),
});

export type SidePod = z.output<typeof sidePod>;

export function uniquelyNamed<Item extends z.ZodType>(item: Item) {
  return withRules(z.array(item).max(16), {
    rule: "self.all(a, self.exists_one(b, a.name == b.name))",
    message: "two entries have the same name: rename one",
  });
}
