import * as z from "zod";
import { withRules } from "../../kit/index.js";
import { consistencyRules, runSettings } from "./run-settings.js";

const strings = z.record(z.string(), z.string());

/** What a ClusterCronJob or a NodeSetup makes its runs from. */
export const runTemplate = z.object({
  metadata: z
    .object({
      labels: strings.optional().describe("Labels for each run."),
      annotations: strings.optional().describe("Annotations for each run."),
    })
    .optional()
    .describe("The metadata of each run."),
  spec: withRules(runSettings, ...consistencyRules).describe("A ClusterJob's spec, less attempt and cancel."),
});

export type RunTemplate = z.output<typeof runTemplate>;
