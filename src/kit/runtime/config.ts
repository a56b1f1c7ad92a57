import { z } from "zod";
import type { Operator } from "./operator.js";

/** The settings of all of the operator's controllers and webhooks, as one schema. */
export function configSchemaOf({ controllers, webhooks = [] }: Operator): z.ZodObject {
  return z.object(Object.assign({}, ...[...controllers, ...webhooks].map(({ config }) => config?.shape)));
}
