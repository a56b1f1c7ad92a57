import { stringify } from "yaml";
import type { KubeObject } from "./kind.js";

export function serializeOne(object: object, format: "yaml" | "json"): string {
  if (format === "json") return `${JSON.stringify(object, null, 2)}\n`;
  // kubectl reads YAML 1.1, in which strings such as `yes` and `0755` need quotes.
  return stringify(object, { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 });
}

/** Objects as text that `kubectl apply -f` takes: YAML documents, or a JSON List. */
export function serialize(objects: KubeObject[], format: "yaml" | "json"): string {
  if (format === "json") return serializeOne({ apiVersion: "v1", kind: "List", items: objects }, format);
  return objects.map((object) => serializeOne(object, format)).join("---\n");
}
