import {
  type Context,
  Counter,
  condition,
  conditionFor,
  defineController,
  defineOperator,
  defineResource,
  generationChanged,
  messageOf,
  type ObjectRef,
  references,
  Secret,
  TerminalError,
  z,
} from "clusterjob/kit";

export const Account = defineResource({
  group: "directory.example.com",
  version: "v1",
  kind: "Account",
  spec: z.object({
    secretName: z
      .string()
      .regex(/^[a-z0-9][-.a-z0-9]{0,252}$/)
      .describe("A Secret in this namespace, with the key `password`."),
  }),
  status: z.object({ conditions: z.array(condition) }),
  columns: [
    { name: "Ready", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
    { name: "Reason", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
  ],
});

const config = z.object({
  directoryUrl: z.url({ protocol: /^https?$/ }).describe("the address of the directory's list of accounts"),
  resyncSeconds: z.int().min(1).default(300).describe("how often to undo changes that were made in the directory"),
});

const requests = new Counter({
  name: "account_directory_requests_total",
  help: "Requests that the directory answered.",
  labelNames: ["method", "code"],
  registers: [],
});

/** Both requests are safe to repeat, as everything that a reconcile does must be. */
async function callDirectory(
  { config: { directoryUrl }, signal }: Context<z.output<typeof config>>,
  method: "PUT" | "DELETE",
  { namespace, name }: ObjectRef,
  body?: Uint8Array,
): Promise<void> {
  const response = await fetch(`${directoryUrl}/${namespace}/${name}`, { method, body, signal, redirect: "error" });
  await response.body?.cancel();
  const { ok, status: code } = response;
  requests.inc({ method, code });
  if (ok || (method === "DELETE" && code === 404)) return;
  // The same password would only be refused again, so this waits for the Secret to change.
  if (code === 422) throw new TerminalError("The directory refuses the password.");
  throw new Error(`The directory answered ${method} with ${code}.`);
}

const controller = defineController({
  for: Account,
  config,
  watches: [references(Secret, (account) => account.spec.secretName)],
  // Without this, each status write would cost another request to the directory.
  filter: generationChanged,
  timeoutMs: 10_000,
  metrics: ({ registry }) => registry.registerMetric(requests),

  async reconcile(account, context) {
    const { secretName } = account.spec;
    const ready = (status: "True" | "False", reason: string, message: string) => ({
      conditions: [conditionFor(account, { type: "Ready", status, reason, message })],
    });

    const password = (await context.referenced(Secret, secretName))?.data?.password;
    if (!password) return { status: ready("False", "NoPassword", `No Secret ${secretName} has the key "password".`) };
    try {
      await callDirectory(context, "PUT", account.metadata, Buffer.from(password, "base64"));
    } catch (error) {
      await context.writeStatus(ready("False", "NotSynced", messageOf(error)));
      throw error;
    }
    return {
      status: ready("True", "Synced", "The directory has the Secret's password."),
      requeueAfterMs: context.config.resyncSeconds * 1000,
    };
  },

  finalizer: {
    name: "directory.example.com/account",
    cleanUp: ({ metadata }, context) => callDirectory(context, "DELETE", metadata),
  },
});

export const operator = defineOperator({ name: "account", controllers: [controller] });
