// Compiled by src/kit/types.test.ts. Each @ts-expect-error fails it if the line below compiles.
import {
  type Caches,
  ConfigMap,
  Counter,
  defineController,
  defineResource,
  defineSource,
  generationChanged,
  Job,
  type Kind,
  type KubeObject,
  type ObjectOf,
  Pod,
  type ReconcileContext,
  references,
  Secret,
  type Stored,
  watch,
  z,
} from "clusterjob/kit";

const Account = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Account",
  spec: z.object({ secretName: z.string(), users: z.array(z.object({ name: z.string() })) }),
  status: z.object({ count: z.int().optional(), names: z.array(z.string()).optional() }),
});
type Account = ObjectOf<typeof Account>;
const pods = defineSource(Pod);

// What is cached cannot be assigned to.
defineController({
  for: Account,
  owns: [Job],
  watches: [watch(pods, () => [])],
  async reconcile(account, { cache, children }) {
    // @ts-expect-error: read-only
    account.spec.secretName = "other";
    // @ts-expect-error: read-only
    account.status = {};
    // @ts-expect-error: read-only
    if (account.status) account.status.count = 1;
    // @ts-expect-error: read-only
    if (account.metadata.labels) account.metadata.labels.tier = "gold";
    // @ts-expect-error: read-only
    for (const user of account.spec.users) user.name = "other";
    // @ts-expect-error: read-only
    for (const other of cache(Account).values()) other.spec.secretName = "other";
    // @ts-expect-error: read-only
    for (const pod of cache(pods).values()) pod.metadata.name = "other";
    // @ts-expect-error: read-only
    for (const job of children(Job)) job.metadata.name = "other";
    children(Job)[0]?.status?.succeeded satisfies number | undefined;
  },
  finalizer: {
    name: "example.com/clean-up",
    async cleanUp(account) {
      // @ts-expect-error: read-only
      account.spec.secretName = "other";
    },
  },
});

// Code that only reads, or that changes a copy, needs no read-only types of its own.
declare function count(users: { name: string }[]): number;
declare function helper(account: Account, context: ReconcileContext<Account>): Promise<void>;
defineController({
  for: Account,
  config: z.object({ url: z.string() }),
  async reconcile(account, context) {
    await helper(account, context);
    const copy = structuredClone(account);
    copy.spec.secretName = "other";
    await context.client.replace(Account, copy);
    const labels = { ...account.metadata.labels };
    labels.tier = "gold";
    const status = { ...account.status };
    status.count = count(account.spec.users);
    return { status };
  },
});
defineController({ for: Account, reconcile: helper });
export const firstPod = ({ cache }: Caches): Stored<Pod> | undefined => [...cache(pods).values()][0];
export const clone = <T>(value: T): T => structuredClone(value);
structuredClone(new Map([[1, new Date()]])) satisfies Map<number, Date>;
structuredClone(JSON.parse("{}")).anything;

export function allOf<K extends Kind>({ cache }: Caches, kind: K): ObjectOf<K>[] {
  return [...cache(kind).values()];
}
export function controllerFor<T extends KubeObject>(kind: Kind<T>, act: (object: Stored<T>, name: string) => void) {
  return defineController({ for: kind, reconcile: async (object) => act(object, object.metadata.name) });
}

// Results.
defineController({ for: Account, reconcile: async () => ({ status: {}, requeueAfterMs: 100 }) });
// @ts-expect-error: it is requeueAfterMs
defineController({ for: Account, reconcile: async () => ({ status: {}, requeueAfter: 100 }) });
// @ts-expect-error: it is requeueAfterMs
defineController({ for: Account, reconcile: async () => ({ requeueAfter: 100 }) });
// @ts-expect-error: a number of milliseconds
defineController({ for: Account, reconcile: async () => ({ requeueAfterMs: "5s" }) });

// References, filters and indexes know the controller's kind.
defineController({
  for: Account,
  watches: [
    references(Secret, (account) => account.spec.secretName),
    references(ConfigMap, ({ spec }) => spec.users.map(({ name }) => name)),
    // @ts-expect-error: no such field
    references(Secret, (account) => account.spec.secret),
    watch(pods, (pod) => (pod ? [pod.metadata] : [])),
  ],
  filter: (next, previous) => generationChanged(next, previous) || next.status?.count !== previous.status?.count,
  index: ({ spec }) => spec.users.map(({ name }) => name),
  async reconcile({ spec }, { referenced }) {
    (await referenced(Secret, spec.secretName))?.data?.token satisfies string | undefined;
    // @ts-expect-error: it may be absent
    (await referenced(Secret, spec.secretName)).data;
  },
});
defineController({ for: Account, watches: [references(Secret, ({ spec }) => spec.secretName)], reconcile: helper });

// Settings.
defineController({
  for: Account,
  config: z.object({ url: z.string(), retries: z.int().default(3) }),
  metrics({ registry, config }) {
    new Counter({ name: "calls_total", help: config.url, registers: [registry] }).inc(config.retries);
  },
  async reconcile(_, { config }) {
    config.retries satisfies number;
    // @ts-expect-error: no such setting
    config.uri;
  },
  finalizer: { name: "example.com/clean-up", cleanUp: async (_, { config }) => void (config.url satisfies string) },
  gone: async (_, { config }) => ({ requeueAfterMs: config.retries }),
});
defineController({
  for: Account,
  async reconcile(_, { config }) {
    // @ts-expect-error: this controller has no settings
    config.url;
  },
});
