import {
  defineResource,
  deploymentStatus,
  envVar,
  intOrString,
  servicePort,
  withListKeys,
  withRules,
  z,
} from "clusterjob/kit";

// These rules catch invalid ports when the SuperService is written, instead of later when its Service or pods are.
// They compare targetPort with `in`, because Kubernetes 1.30 finds `==` too costly.
const targetPort = withRules(intOrString({ maxLength: 15, pattern: "^([0-9]-?)*[a-z](-?[a-z0-9])*$" }), {
  rule: "type(self) in [string] || (self >= 1 && self <= 65535)",
  message: "must be a number from 1 to 65535, or a name such as http",
});
const port = withListKeys(servicePort.extend({ targetPort: targetPort.optional() }), "port", "protocol");

const ports = withRules(
  z.array(port).max(32),
  {
    rule: "self.size() < 2 || self.all(a, has(a.name) && self.exists_one(b, has(b.name) && b.name == a.name))",
    message: "give each of several ports a name of its own",
  },
  {
    rule: `self.all(a, !has(a.nodePort) ||
      self.exists_one(b, has(b.nodePort) && b.nodePort == a.nodePort && b.protocol == a.protocol))`,
    message: "use each nodePort once per protocol",
  },
  {
    rule: `self.all(a, !has(a.targetPort) || type(a.targetPort) in [int] ||
      self.exists_one(b, has(b.targetPort) && b.targetPort in [a.targetPort]))`,
    message: "use each targetPort name once, or give the number",
  },
);

export const SuperService = defineResource({
  group: "tech.example.io",
  version: "v1",
  kind: "SuperService",
  spec: z.object({
    size: z.int32().min(0).describe("How many pods to run."),
    image: z.string().regex(/^\S+$/),
    envs: z.array(envVar).optional(),
    ports: ports.optional().describe("The ports of the Service and the container. Without any there is no Service."),
  }),
  status: deploymentStatus.extend({
    count: z.int().default(0).describe("How often the spec has changed since creation."),
  }),
  rules: [
    {
      rule: "self.metadata.name.matches('^[a-z][-a-z0-9]{0,62}$')",
      message: "the name becomes a Service's: start with a letter, and use at most 63 letters, digits and dashes",
    },
  ],
  columns: [
    { name: "Size", type: "integer", jsonPath: ".spec.size" },
    { name: "Available", type: "integer", jsonPath: ".status.availableReplicas" },
    { name: "Changes", type: "integer", jsonPath: ".status.count" },
  ],
});
