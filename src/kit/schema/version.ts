import type { z } from "zod";
import type { KubeObject, ObjectMeta } from "../core/kind.js";
import { type CustomObject, defineResource, type Resource, type ResourceDefinition } from "./resource.js";

/** What a conversion returns. Labels and annotations that it leaves out stay as they are. */
export type Converted<T> = Omit<T, keyof KubeObject> & { metadata?: Pick<ObjectMeta, "labels" | "annotations"> };

type Versioned<Spec extends z.ZodObject, Status extends z.ZodObject> = CustomObject<z.output<Spec>> & {
  status?: z.output<Status>;
};

export interface VersionDefinition<Stored, Spec extends z.ZodObject, Status extends z.ZodObject>
  extends Pick<
    ResourceDefinition<Spec, Status>,
    "version" | "description" | "spec" | "status" | "rules" | "columns" | "scale"
  > {
  /** A warning for clients that use this version. */
  deprecated?: string;
  fromStored(object: Stored): Converted<Versioned<NoInfer<Spec>, NoInfer<Status>>>;
  toStored(object: Versioned<NoInfer<Spec>, NoInfer<Status>>): Converted<Stored>;
}

/** A further served version of a custom kind. */
export interface Version<T extends KubeObject = KubeObject, Input extends KubeObject = T> extends Resource<T, Input> {
  readonly stored: Resource;
  readonly deprecated?: string;
  /** Both take and return whole objects, with the right apiVersion. */
  fromStored(object: KubeObject): T;
  toStored(object: T): KubeObject;
}

export function defineVersion<Stored extends KubeObject, Spec extends z.ZodObject, Status extends z.ZodObject>(
  stored: Resource<Stored, KubeObject>,
  definition: VersionDefinition<NoInfer<Stored>, Spec, Status>,
): Version<Versioned<Spec, Status>, CustomObject<z.input<Spec>>> {
  void [stored, definition, defineResource];
  throw new Error("TODO");
}
