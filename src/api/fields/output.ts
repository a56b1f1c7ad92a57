import * as z from "zod";

export const output = z.object({
  keep: z.enum(["Failed", "All", "None"]).default("Failed").describe("Whose output is stored in the run's records."),
  tailBytes: z.int32().min(1).max(262_144).default(16_384).describe("How much of the end of each node's output."),
});

export type OutputSettings = z.output<typeof output>;

export const DEFAULT_OUTPUT: OutputSettings = output.parse({});
