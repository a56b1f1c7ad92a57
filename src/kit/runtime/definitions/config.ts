import { z } from "zod";
import { UserError } from "../../core/errors.js";

/** The parts of an operator that its settings come from. */
interface Configurable {
  name: string;
  controllers: { config?: z.ZodObject }[];
  webhooks?: { config?: z.ZodObject }[];
}

/** A field of the configuration, as the command line offers it. */
export interface Setting {
  field: string;
  /** Such as "--api-url". */
  flag: string;
  /** Such as "GREETINGS_API_URL". */
  variable: string;
  /** Of the value, or of each item of a list. */
  type: "string" | "number" | "boolean";
  isList: boolean;
  isRequired: boolean;
  choices?: unknown[];
  default?: unknown;
  description?: string;
}

/**
 * The settings of all of the operator's controllers and webhooks, as one schema. They may share a field by using the
 * same schema object for it. Throws if two of them define a field differently.
 */
export function configSchemaOf({ controllers, webhooks = [] }: Configurable): z.ZodObject {
  const schemas = [...new Set([...controllers, ...webhooks].flatMap(({ config }) => config ?? []))];
  const shape = new Map<string, z.ZodType>();
  for (const [field, schema] of schemas.flatMap(({ shape }) => Object.entries(shape))) {
    if ((shape.get(field) ?? schema) !== schema) {
      throw new UserError(`Two config schemas define "${field}". Rename one, or use the same schema object in both.`);
    }
    shape.set(field, schema);
  }
  const refinements = schemas.flatMap(({ def }) => def.checks ?? []) as z.core.$ZodCheck<unknown>[];
  return z.object(Object.fromEntries(shape)).check(...refinements);
}

/** Throws, naming the field, if one cannot be given as a flag. */
export function settingsOf(operator: Configurable): Setting[] {
  return Object.entries<z.ZodType>(configSchemaOf(operator).shape).map(([field, schema]) => {
    if (!/^[a-z][a-zA-Z\d]*(_[a-zA-Z\d]+)*$/.test(field)) {
      throw new UserError(`The config field "${field}" cannot name a flag. Write it like apiUrl.`);
    }
    const words = field.replace(/([a-z\d])([A-Z])|([A-Z])([A-Z][a-z]{2})/g, "$1$3_$2$4").toLowerCase();
    const json = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
    const isList = json.type === "array";
    const value = (isList ? (json.items ?? {}) : json) as z.core.JSONSchema.JSONSchema;
    // A union, or a nullable field, has alternatives.
    const types = new Set((value.anyOf ?? value.oneOf ?? [value]).flatMap(({ type }) => type ?? "string"));
    if (types.has("object") || types.has("array")) {
      throw new UserError(
        `The config field "${field}" cannot be a flag. Use a string, number, boolean or enum, or a list of those.`,
      );
    }
    const isNumber = types.has("number") || types.has("integer");
    return {
      field,
      flag: `--${words.replaceAll("_", "-")}`,
      variable: `${operator.name.replaceAll("-", "_")}_${words}`.toUpperCase(),
      type: types.has("string") ? "string" : isNumber ? "number" : "boolean",
      isList,
      isRequired: !schema.safeParse(undefined).success,
      choices: value.enum,
      default: json.default,
      description: json.description,
    };
  });
}

interface ParseOptions {
  /** Read for a field that has no flag. An empty variable counts as not set. */
  env?: Record<string, string | undefined>;
  /** Whether a required setting may be missing. If one is, the result is undefined. */
  allowMissing?: boolean;
}

/**
 * Turns the flags' texts, by field, into the operator's configuration. An error names the flag or the variable, and
 * leaves out the value, which may be a secret.
 */
export function parseConfig(
  operator: Configurable,
  flags: Record<string, unknown>,
  { env = {}, allowMissing }: ParseOptions = {},
): Record<string, unknown> | undefined {
  const settings = settingsOf(operator);
  const input: Record<string, unknown> = {};
  for (const setting of settings) {
    const text = flags[setting.field] ?? (env[setting.variable] || undefined);
    if (text !== undefined) input[setting.field] = fromText(setting, String(text));
  }
  const { data, error } = configSchemaOf(operator).safeParse(input);
  const problems = (error?.issues ?? []).flatMap(({ path, message }) => {
    const setting = settings.find(({ field }) => field === path[0]);
    if (!setting) return `The settings do not fit together: ${message}`;
    const { field, flag, variable } = setting;
    if (field in input) return `${flags[field] === undefined ? `${variable} (${flag})` : flag}: ${message}`;
    if (!setting.isRequired) return `${flag}: ${message}`;
    return allowMissing ? [] : `${flag} is required. Give it, or set ${variable} for the controller.`;
  });
  if (problems.length > 0) throw new UserError([...new Set(problems)].join("\n"));
  return data;
}

/** Text that is not of the setting's type stays text, for the schema to refuse. */
function fromText({ type, isList }: Setting, text: string): unknown {
  function one(word: string): unknown {
    if (type === "number" && word.trim() && Number.isFinite(Number(word))) return Number(word);
    if (type === "boolean" && /^(true|false|1|0)$/i.test(word)) return /^(true|1)$/i.test(word);
    return word;
  }
  if (!isList) return one(text);
  return text.split(",").flatMap((item) => (item.trim() ? [one(item.trim())] : []));
}
