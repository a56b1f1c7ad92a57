import { createHash } from "node:crypto";
import { Node } from "../../src/kit/core/builtins.js";
import type { Measure } from "../harness/measure.js";
import { measureProduct } from "./product.js";

// A kubelet reports up to 50 images. These bring a Node to about 15 KB.
const images = Array.from({ length: 50 }, (_, index) => {
  const digest = createHash("sha256").update(String(index)).digest("hex");
  const name = `registry.example.com/platform-engineering/production/services/component-${index}`;
  return {
    names: [`${name}@sha256:${digest}`, `${name}:v1.${index}.0-${digest.slice(0, 12)}`],
    sizeBytes: 1e8 + index,
  };
});

export const measureFatNodes: Measure = async (cluster, workload, programs) => {
  const fatten = async (name: string) => {
    await cluster.client.patch(Node, { name }, { status: { images } }, { subresource: "status" });
  };
  await Promise.all(cluster.nodes.map(fatten));
  return measureProduct(cluster, workload, programs);
};
