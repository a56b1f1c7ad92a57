// A small operator's program, for commands.test.ts. The variable NOTES_EXTRA_FIELD adds a setting of that name, and
// NOTES_REFUSAL a webhook that refuses every note with that text.
import {
  ConfigMap,
  defineController,
  defineOperator,
  defineResource,
  defineWebhook,
  runCommandLine,
  z,
} from "../../src/kit/index.js";

const Note = defineResource({
  group: "notes.test",
  version: "v1",
  kind: "Note",
  spec: z.object({}),
  status: z.object({}),
});
const extra = process.env.NOTES_EXTRA_FIELD;
const refusal = process.env.NOTES_REFUSAL;

const controller = defineController({
  for: Note,
  owns: [ConfigMap],
  config: z.object({
    text: z.string().describe("what each note says"),
    copies: z.int().min(1).default(1),
    tidy: z.boolean().default(true),
    noProxy: z.array(z.string()).default([]),
    tone: z.enum(["dry", "warm"]).default("dry"),
    ...(extra && { [extra]: z.string().optional() }),
  }),
  finalizer: { name: "notes.test/clean", async cleanUp() {} },
  async reconcile({ metadata }, { apply, config }) {
    await apply(ConfigMap, { metadata: { name: metadata.name }, data: { config: JSON.stringify(config) } });
  },
});

await runCommandLine(
  defineOperator({
    name: "notes",
    controllers: [controller],
    webhooks: refusal ? [defineWebhook(Note, { validate: () => refusal })] : [],
    deployment({ spec }) {
      spec.replicas = 1;
      const { containers } = spec.template.spec;
      containers[0].env = [{ name: "PEER", value: "a: {{b}} #c peer.notes-system.svc" }];
      containers.push({ name: "sidecar", image: "sidecar:1" });
    },
  }),
);
