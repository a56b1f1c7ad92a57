import * as z from "zod";
import { withRules } from "../kit/index.js";
import { changeRules } from "./change-rules.js";
import { consistencyRules, runSettings } from "./fields/run-settings.js";

export const clusterJobSpec = withRules(
  runSettings.extend({
    cancel: z
      .boolean()
      .default(false)
      .describe("Deletes running tasks, fails their nodes with Cancelled, and ends the run as Failed."),
    attempt: z
      .int32()
      .min(1)
      .default(1)
      .describe(
        "Raise it after the run has Failed to run the failed and waiting nodes. Succeeded nodes never run again.",
      ),
  }),
  ...consistencyRules,
  ...changeRules,
);

export type ClusterJobSpec = z.output<typeof clusterJobSpec>;
