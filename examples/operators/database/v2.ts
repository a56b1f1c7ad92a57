import { defineVersion, withRules, z } from "clusterjob/kit";
import { className, commonSpec, Database, neverAddedOrRemoved, size } from "./resource.js";

const { status, scale, rules, columns } = Database.definition;

/** Gathers v1's `storage` and `storageClass` in one object. The status is the same, so it needs no conversion. */
export const DatabaseV2 = defineVersion(Database, {
  version: "v2",
  spec: commonSpec.extend({
    storage: withRules(z.object({ size, className }), neverAddedOrRemoved("className")).default({ size: "1Gi" }),
  }),
  status,
  scale,
  rules,
  columns,
  fromStored: ({ spec: { storage, storageClass, ...common } }) => ({
    spec: { ...common, storage: { size: storage, className: storageClass } },
  }),
  toStored: ({ spec: { storage, ...common } }) => ({
    spec: { ...common, storage: storage.size, storageClass: storage.className },
  }),
});
