import * as reasons from "../src/api/reasons.js";

const INTRODUCTION = `<!-- Generated from the schemas in src/api by \`npm run generate\`. Do not edit. -->

# Reference

Every field and [reason](#reasons), and the rules by which the API server refuses a manifest or an edit. \`kubectl explain\` shows the same
descriptions. A field marked required is so only where its parent is set.`;

// The reference does not list the fields inside these types, because Kubernetes documents them.
const EMBEDDED_TYPES = { jobTemplate: "JobTemplateSpec", conditions: "list of Condition", env: "list of EnvVar" };

/** The Markdown field reference of some CRDs. */
export function referenceOf(crds) {
  return `${[INTRODUCTION, ...crds.flatMap(sectionsOf), ...reasonSections()].join("\n\n")}\n`;
}

/** Every field of ours under `spec` and `status`, parents first. */
export function fieldsOf(crd) {
  const { properties, required } = rootOf(crd);
  return fieldsIn({ properties: { spec: properties.spec, status: properties.status }, required }, "");
}

function rootOf(crd) {
  return crd.spec.versions[0].schema.openAPIV3Schema;
}

function fieldsIn({ properties = {}, required = [] }, prefix) {
  return Object.entries(properties).flatMap(([name, schema]) => {
    const path = prefix + name;
    const field = { path, schema, type: EMBEDDED_TYPES[name] ?? typeOf(schema), required: required.includes(name) };
    if (name in EMBEDDED_TYPES) return [field];
    return [field, ...(schema.items ? fieldsIn(schema.items, `${path}[].`) : fieldsIn(schema, `${path}.`))];
  });
}

function sectionsOf(crd) {
  const { group, names, versions } = crd.spec;
  const root = rootOf(crd);
  const fields = fieldsOf(crd);
  const under = (part) => fields.filter(({ path }) => path.startsWith(`${part}.`));
  const shortNames = (names.shortNames ?? []).map((name) => `, short name ${code(name)}`).join("");
  const rules = [
    ...fields.flatMap(({ path, schema }) => [...rulesOf(schema, path), ...rulesOf(schema.items, `${path}[]`)]),
    ...rulesOf(root, ""),
  ];
  return [
    `## ${names.kind}`,
    `${root.description} API version ${code(`${group}/${versions[0].name}`)}${shortNames}.`,
    `### ${names.kind} spec`,
    table(
      ["Field", "Type", "Default", "Description"],
      under("spec").map((field) => [nameOf(field), field.type, defaultOf(field), field.schema.description]),
    ),
    `### ${names.kind} status`,
    table(
      ["Field", "Type", "Description"],
      under("status").map((field) => [nameOf(field), field.type, field.schema.description]),
    ),
    `### ${names.kind} rules`,
    table(["Field", "Checked on", "Message"], rules),
  ];
}

function reasonSections() {
  const section = (title, where, meanings) => [
    `### ${title}`,
    where,
    table(
      ["Reason", "Meaning"],
      Object.entries(meanings).map(([reason, meaning]) => [code(reason), meaning]),
    ),
  ];
  const waits = Object.entries(reasons.WAIT_REASONS);
  return [
    "## Reasons",
    "### Why a run waits",
    "In `status.reason`. The alert for stalled runs ignores a wait that is on purpose.",
    table(
      ["Reason", "On purpose", "Meaning"],
      waits.map(([reason, { onPurpose, description }]) => [code(reason), onPurpose ? "yes" : "no", description]),
    ),
    ...section(
      "Why a run stops",
      "In `status.reason`. Running nodes end, and then the run fails.",
      reasons.STOP_REASONS,
    ),
    ...section("How a run ends otherwise", "In `status.reason`.", reasons.END_REASONS),
    ...section("Why a node failed", "In `status.results`.", reasons.FAILURE_REASONS),
    ...section("Why a node was skipped", "In `status.results`.", reasons.SKIP_REASONS),
    ...section("Why a node succeeded without its task", "In `status.results`.", reasons.SUCCESS_REASONS),
    ...section(
      "What a Waiting or Running node is doing",
      "In `status.results`. Kubernetes' own reasons, such as `ImagePullBackOff`, appear there too.",
      { ...reasons.STEP_REASONS, ...reasons.OBSTACLE_REASONS },
    ),
    ...section("Why a ClusterCronJob is stalled", "In its `Stalled` condition.", reasons.STALL_REASONS),
    ...section(
      "Where a NodeSetup stands",
      "In `status.reason`. While its rollout waits, it shows that run's reason.",
      reasons.SETUP_REASONS,
    ),
    ...section("Events", "A run also records an Event for each new wait or stop.", reasons.EVENT_REASONS),
  ];
}

function rulesOf(schema, path) {
  return (schema?.["x-kubernetes-validations"] ?? []).map(({ rule, fieldPath = "", message, optionalOldSelf }) => [
    code((path + fieldPath).replace(/^\./, "")),
    rule.includes("oldSelf") && !optionalOldSelf ? "edit" : "create, edit",
    message,
  ]);
}

function typeOf(schema) {
  if (schema["x-kubernetes-int-or-string"]) return "integer or percentage";
  if (schema["x-kubernetes-preserve-unknown-fields"]) return "object";
  if (schema.enum) return schema.enum.map(code).join(", ");
  if (schema.items) return `list${schema.maxItems ? ` (up to ${schema.maxItems})` : ""} of ${typeOf(schema.items)}`;
  if (schema.additionalProperties) return `map of ${typeOf(schema.additionalProperties)}`;
  if (schema.format === "date-time") return "time";
  if (schema.minimum >= 0) return `${schema.type} ≥ ${schema.minimum}`;
  return schema.type;
}

function nameOf({ path }) {
  return code(path.slice(path.indexOf(".") + 1));
}

function defaultOf({ schema, required }) {
  if (required) return "required";
  if (schema.default === undefined) return "";
  return code(typeof schema.default === "string" ? schema.default : JSON.stringify(schema.default));
}

function code(text) {
  return `\`${text}\``;
}

function table(headings, rows) {
  const line = (cells) => `| ${cells.map((cell = "") => cell.replace(/[|<]/g, "\\$&")).join(" | ")} |`;
  return [headings, headings.map(() => "---"), ...rows].map(line).join("\n");
}
