import type { V1Condition, V1EnvVarSource, V1JobSpec, V1JobTemplateSpec } from "@kubernetes/client-node";
import { z } from "zod";
import type { Wire } from "../core/kind.js";
import generated from "./embedded.generated.json" with { type: "json" };
import { extensions, intOrString, type StructuralSchema } from "./extensions.js";

export type JobTemplateSpec = Wire<V1JobTemplateSpec> & { spec: Wire<V1JobSpec> };
export type Condition = Wire<V1Condition>;

/** The API server checks the fields against `structural`; parsing with zod checks only that it is an object. */
function generatedObject<T>(structural: StructuralSchema): z.ZodType<T, T> {
  const schema = z.custom<T>((value) => typeof value === "object" && value !== null);
  extensions.add<z.ZodType>(schema, { structural });
  return schema;
}

/** A batch/v1 JobTemplateSpec. */
export const jobTemplateSpec = generatedObject<JobTemplateSpec>(generated.JobTemplateSpec);

/** A meta/v1 Condition. A list of them holds each type once. Its type and reason have no spaces: "DiskFull". */
export const condition: z.ZodType<Condition, Condition> = z
  .object({
    type: z
      .string()
      .max(316)
      .regex(/^([a-z0-9]([-a-z0-9.]*[a-z0-9])?\/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$/),
    status: z.enum(["True", "False", "Unknown"]),
    reason: z
      .string()
      .min(1)
      .max(1024)
      .regex(/^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$/),
    message: z.string().max(32768),
    lastTransitionTime: z.iso.datetime({ offset: true }),
    observedGeneration: z.int().min(0).optional(),
  })
  .register(extensions, { listMapKeys: ["type"] });

const podSpec = generated.JobTemplateSpec.properties.spec.properties.template.properties.spec;
const { valueFrom } = podSpec.properties.containers.items.properties.env.items.properties;

/** A core/v1 EnvVar. A list of them holds each name once. */
export const envVar = z
  .object({
    name: z.string().regex(/^[ -<>-~]+$/),
    value: z.string().optional(),
    valueFrom: generatedObject<V1EnvVarSource>(valueFrom).optional(),
  })
  .register(extensions, {
    listMapKeys: ["name"],
    rules: [
      {
        rule: "!has(self.valueFrom) || !has(self.value) || self.value == ''",
        message: "set value or valueFrom, not both",
      },
    ],
  });

const portNumber = z.int32().min(1).max(65535);

/** A core/v1 ServicePort. A list of them holds each port once per protocol. */
export const servicePort = z
  .object({
    name: z
      .string()
      .max(63)
      .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/)
      .optional(),
    protocol: z.enum(["TCP", "UDP", "SCTP"]).default("TCP"),
    appProtocol: z.string().optional(),
    port: portNumber,
    targetPort: intOrString({ maxLength: 15 }).optional(),
    nodePort: portNumber.optional(),
  })
  .register(extensions, { listMapKeys: ["port", "protocol"] });

/** A Quantity that is not negative, written as a string: "10Gi", "500m" or "2". */
export const quantity = z
  .string()
  .max(64)
  .regex(/^(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$/);

const deploymentCondition = z.object({
  type: z.string(),
  status: z.string(),
  reason: z.string().optional(),
  message: z.string().optional(),
  lastTransitionTime: z.iso.datetime({ offset: true }).optional(),
  lastUpdateTime: z.iso.datetime({ offset: true }).optional(),
});

/** An apps/v1 DeploymentStatus. */
export const deploymentStatus = z
  .object({
    observedGeneration: z.int(),
    replicas: z.int32(),
    updatedReplicas: z.int32(),
    readyReplicas: z.int32(),
    availableReplicas: z.int32(),
    unavailableReplicas: z.int32(),
    terminatingReplicas: z.int32(),
    collisionCount: z.int32(),
    conditions: z.array(deploymentCondition),
  })
  .partial();
