import { expect, test } from "vitest";
import { ClusterJob } from "../../../api/cluster-job.js";
import { NodeSetup } from "../../../api/node-setup.js";
import { crdOf } from "../../../kit/schema/crd.js";
import { conform } from "./conform.js";

const settings = ({ nodeSelector, ...rest }) => ({
  strategy: { type: "all" },
  jobTemplate: { spec: { template: { spec: { containers: [], nodeSelector } } } },
  ...rest,
});

const KINDS = [
  [ClusterJob, (spec) => ({ spec })],
  [NodeSetup, (spec) => ({ spec: { clusterJobTemplate: { spec } } })],
];

test.each(KINDS)("a blank that would select more nodes is refused: %#", (kind, wrap) => {
  const read = (fields) => conform(wrap(settings(fields)), crdOf(kind).spec.versions[0].schema.openAPIV3Schema);
  expect(() => read({ nodeSelector: { gpu: null } })).toThrow("nodeSelector.gpu is blank");
  expect(() => read({ nodeSelector: {}, nodeNames: null })).toThrow("nodeNames is blank");
  expect(read({ nodeSelector: null })).toEqual(wrap(settings({})));
});
