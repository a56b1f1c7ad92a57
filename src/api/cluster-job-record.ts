import * as z from "zod";
import { defineResource, type ObjectOf } from "../kit/index.js";
import { count } from "./fields/basics/scalars.js";
import { GROUP, VERSION } from "./names.js";

export const ClusterJobRecord = defineResource({
  group: GROUP,
  version: VERSION,
  kind: "ClusterJobRecord",
  description:
    "One page of a ClusterJob's record of its nodes: times, results and output. Only the controller writes it, and it goes with its run.",
  spec: z
    .object({
      page: count.describe(
        "The page's number, from 0. If two pages have an entry for a node and attempt, the later counts.",
      ),
      data: z
        .string()
        .describe("The entries and outputs, as JSON that is compressed with gzip and then encoded in base64."),
    })
    .describe("The page."),
  status: z.object({}).describe("Not used."),
  columns: [
    { name: "Run", type: "string", jsonPath: ".metadata.ownerReferences[0].name" },
    { name: "Page", type: "integer", jsonPath: ".spec.page" },
    { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
  ],
});

export type ClusterJobRecord = ObjectOf<typeof ClusterJobRecord>;
