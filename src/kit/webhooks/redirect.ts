import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../client/client.js";
import { CustomResourceDefinition, Lease } from "../core/builtins.js";
import { isForbidden, isNotFound, messageOf, UserError } from "../core/errors.js";
import type { Kind } from "../core/kind.js";
import { listDeployments } from "../install/deployment.js";
import { storageVersionOf } from "../install/fit-crds.js";
import { moveOwnerReferences } from "../install/migrate.js";
import { installObjects, labelsOf } from "../install/objects.js";
import {
  type ClientConfig,
  CONVERSION_PATH,
  configurationKindsOf,
  convertedResourcesOf,
  type WebhookEntry,
  webhookEntries,
  withConversion,
} from "../install/webhooks.js";
import { namespaceOf } from "../install/workload.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { crdNameOf } from "../schema/crd.js";
import type { Resource } from "../schema/resource.js";
import { type AdmissionOptions, admit } from "./admission.js";
import { readBundles, toBase64 } from "./ca-bundles.js";
import type { ReviewServer } from "./review-server.js";

const PROBE_LABEL = "kit.cluster-batch.beer1.com/probe";
const PROBE_NAME = "probe.kit.cluster-batch.beer1.com";
const PROBE_TRIES = 3;
const TIMEOUT_MS = 30_000;

/** Throws if pods serve the operator's webhooks. They would lose them to this process, and be left with none. */
export async function refuseIfInstalled(client: Client, operator: Operator): Promise<void> {
  const isInstalled = await listDeployments(client, operator).then(
    (deployments) => deployments.length > 0,
    async (error) => {
      if (!isForbidden(error)) throw error;
      // Only pods put an authority beside the Service.
      return (await readBundles(client, operator)).some(({ trusted }) => trusted.flat().length > 0);
    },
  );
  if (!isInstalled) return;
  throw new UserError(
    `The Deployment ${operator.name} serves the webhooks in context ${client.context}.\n` +
      `Delete that Deployment, or use another cluster and run \`${operator.name} install --crds-only\` there.`,
  );
}

/**
 * Points the API server at a process outside the cluster, and away again. It applies under the same field manager as
 * `install`, which therefore replaces the URL even if this process was killed.
 */
export class Redirect {
  readonly #id = randomUUID();
  readonly #probed = new Set<Kind>();
  readonly #client: Client;
  readonly #caBundle: string;

  constructor(
    private readonly operator: Operator,
    private readonly target: { url: string; authority: string },
    private readonly options: AdmissionOptions & { signal: AbortSignal; namespaces?: string[] },
  ) {
    this.#client = options.client;
    this.#caBundle = toBase64(target.authority);
  }

  /** Resolves once the API server calls `server`. Call `end` even if this fails. */
  async begin(server: ReviewServer): Promise<void> {
    const { operator, options } = this;
    for (const resource of convertedResourcesOf(operator)) await this.#beginConversion(resource);
    const kinds = configurationKindsOf(operator);
    for (const kind of kinds) {
      const clientConfigFor = (path: string) => this.#clientConfigFor(path);
      const entries = webhookEntries(operator, kind, { watchNamespaces: options.namespaces, clientConfigFor });
      const metadata = { name: operator.name, labels: labelsOf(operator) };
      const webhooks = [this.#addProbe(server, kind), ...entries];
      // An apply would keep a `service` that another tool has set, and an entry cannot have that and a URL.
      await this.#client.patch(kind, metadata, { webhooks: null }).catch(unless(isNotFound));
      await this.#client.apply(kind, { metadata, webhooks }, { fieldManager: operator.name });
    }
    let failures = 0;
    const isCalled = () =>
      this.#probe().then(
        (calls) => calls === kinds.length,
        (error) => {
          if (!messageOf(error).includes(PROBE_NAME)) throw error;
          if (++failures < PROBE_TRIES) return false;
          throw new UserError(
            `The API server cannot reach this process at ${this.target.url}: ${messageOf(error)}\n` +
              "Give an address that it can reach with --webhook-url, and listen there with --webhook-bind-address.",
          );
        },
      );
    if (kinds.length > 0) await until("call the webhooks", isCalled, options.signal);
  }

  /** Resolves once the API server no longer calls this process. It leaves alone what someone else has set since. */
  async end(): Promise<void> {
    const { name } = this.operator;
    const isOurs = (clientConfig?: ClientConfig) => clientConfig?.caBundle === this.#caBundle;
    for (const kind of configurationKindsOf(this.operator)) {
      if (!isOurs((await this.#client.find(kind, { name }))?.webhooks?.[0]?.clientConfig)) continue;
      // The operator's own account may only change a configuration.
      await this.#client.delete(kind, { name }).catch((error) => {
        if (!isForbidden(error)) throw error;
        return this.#client.patch(kind, { name }, { webhooks: null });
      });
    }
    for (const resource of convertedResourcesOf(this.operator)) {
      const crd = await this.#client.find(CustomResourceDefinition, { name: crdNameOf(resource) });
      if (!crd || !isOurs(crd.spec.conversion?.webhook?.clientConfig)) continue;
      if (isStoredInOneVersion(crd)) await this.#stopConverting(resource, crd);
      // These objects cannot be read without the operator. An error is better than objects that seem to be gone.
      else await this.#applyCrd(resource, withConversion(this.operator, crd.spec));
    }
    const isSilent = async () => (await this.#probe().catch(() => 0)) === 0;
    if (configurationKindsOf(this.operator).length > 0) await until("stop calling the webhooks", isSilent);
  }

  async #beginConversion(resource: Resource): Promise<void> {
    const crd = await this.#client.find(CustomResourceDefinition, { name: crdNameOf(resource) });
    const ours = [resource, ...(this.operator.versions ?? [])].filter(
      (each) => crdNameOf(each) === crdNameOf(resource),
    );
    const missing = ours.find(({ version }) => !crd?.spec.versions.some(({ name }) => name === version));
    if (!crd || missing) {
      throw new UserError(
        `The CRD ${crdNameOf(resource)} ${crd ? `lacks ${missing?.version}` : "is not installed"} in context ${this.#client.context}.\n` +
          `Run \`${this.operator.name} install --crds-only\` first.`,
      );
    }
    // Nothing shows which conversion the API server uses. But once the versions have gone and come back, it is ours.
    await this.#stopConverting(resource, crd);
    const versions = crd.spec.versions.map((each) => ({
      ...each,
      served: ours.some(({ version }) => version === each.name),
    }));
    const clientConfig = this.#clientConfigFor(CONVERSION_PATH);
    await this.#applyCrd(resource, withConversion(this.operator, { ...crd.spec, versions }, clientConfig));
    await this.#untilServed(resource, versions);
  }

  /** Without a webhook, the API server would pass one version off as another. So only the stored one stays served. */
  async #stopConverting(resource: Resource, crd: CustomResourceDefinition): Promise<void> {
    const stored = { ...resource, version: storageVersionOf(crd) ?? resource.version };
    const isKept = (version?: string) => version === stored.version;
    await moveOwnerReferences(this.#client, this.operator, stored, { isKept, namespaces: this.options.namespaces });
    const versions = crd.spec.versions.map((each) => ({ ...each, served: each.storage && isStoredInOneVersion(crd) }));
    const patch = { spec: { versions, conversion: { strategy: "None", webhook: null } } };
    await this.#client.patch(CustomResourceDefinition, { name: crdNameOf(resource) }, patch);
    await this.#untilServed(resource, versions);
  }

  async #applyCrd(resource: Resource, spec: CustomResourceDefinition["spec"]): Promise<void> {
    const { metadata } =
      installObjects(this.operator, { crdsOnly: true }).find(
        ({ kind, object }) => kind === CustomResourceDefinition && object.metadata.name === crdNameOf(resource),
      )?.object ?? {};
    await this.#client.apply(CustomResourceDefinition, { metadata, spec }, { fieldManager: this.operator.name });
  }

  async #untilServed({ group, plural }: Resource, versions: { name: string; served: boolean }[]): Promise<void> {
    for (const { name, served } of versions) {
      await until(`${served ? "serve" : "stop serving"} ${plural} in ${name}`, async () => {
        const discovery = await this.#client
          .request<{ resources?: { name: string }[] }>({ method: "GET", path: `/apis/${group}/${name}` })
          .catch(unless(isNotFound));
        return served === Boolean(discovery?.resources?.some((each) => each.name === plural));
      });
    }
  }

  /** A configuration takes effect some time after it is written. An entry that matches only `#probe` shows when. */
  #addProbe(server: ReviewServer, kind: Kind): WebhookEntry {
    const path = `/probe/${kind.plural}`;
    const webhook = { for: Lease, validate: () => void this.#probed.add(kind) };
    const route = { action: "validate" as const, name: PROBE_NAME, path, webhook };
    server.routes.set(path, { largestMiB: 1, answer: (body) => admit(route, body, this.options) });
    return {
      name: PROBE_NAME,
      clientConfig: this.#clientConfigFor(path),
      rules: [{ apiGroups: [Lease.group], apiVersions: ["v1"], resources: [Lease.plural], operations: ["CREATE"] }],
      objectSelector: { matchLabels: { [PROBE_LABEL]: this.#id } },
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
      timeoutSeconds: 5,
    };
  }

  /** Tries out a Lease, which any operator may create, and counts the configurations that sent it here. */
  async #probe(): Promise<number> {
    this.#probed.clear();
    const metadata = { name: this.#id, labels: { [PROBE_LABEL]: this.#id } };
    const tryIn = (namespace: string) =>
      this.#client.create(Lease, { metadata: { ...metadata, namespace } }, { dryRun: true });
    if (!(await tryIn(namespaceOf(this.operator)).catch(unless(isNotFound)))) await tryIn("kube-system");
    return this.#probed.size;
  }

  #clientConfigFor(path: string): ClientConfig {
    return { url: this.target.url + path, caBundle: this.#caBundle };
  }
}

function isStoredInOneVersion({ status }: CustomResourceDefinition): boolean {
  return (status?.storedVersions?.length ?? 0) <= 1;
}

function unless(isHarmless: (error: unknown) => boolean): (error: unknown) => undefined {
  return (error) => {
    if (!isHarmless(error)) throw error;
  };
}

async function until(what: string, isReached: () => Promise<boolean>, signal?: AbortSignal): Promise<void> {
  for (const deadline = performance.now() + TIMEOUT_MS; !(await isReached()); await sleep(50, undefined, { signal })) {
    if (performance.now() > deadline)
      throw new UserError(`The API server does not ${what} after ${TIMEOUT_MS / 1000} s.`);
  }
}
