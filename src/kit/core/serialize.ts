import { stringify } from "yaml";

// Both formats put these control characters in double quotes, but leave them raw for a terminal to act on.
function escapeControls(text: string): string {
  return text.replace(/[\x7f-\x9f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);
}

export function serializeOne(object: object, format: "yaml" | "json"): string {
  if (format === "json") return `${escapeControls(JSON.stringify(object, null, 2))}\n`;
  // kubectl reads YAML 1.1, in which strings such as `yes` and `0755` need quotes.
  return escapeControls(stringify(object, { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 }));
}

/** Objects as text that `kubectl apply -f` takes: YAML documents, or a JSON List. */
export function serialize(objects: object[], format: "yaml" | "json"): string {
  if (format === "json") return serializeOne({ apiVersion: "v1", kind: "List", items: objects }, format);
  return objects.map((object) => serializeOne(object, format)).join("---\n");
}
