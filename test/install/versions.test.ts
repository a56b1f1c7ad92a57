// The program, the installed CRDs and Kubernetes may each be older or newer than the others.
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { ClusterRole, CustomResourceDefinition, Job, ValidatingAdmissionPolicy } from "../../src/kit/core/builtins.js";
import { defineOperator, defineResource } from "../../src/kit/index.js";
import { install } from "../../src/kit/install/install.js";
import { installObjects } from "../../src/kit/install/objects.js";
import { crdNameOf, crdOf } from "../../src/kit/schema/crd.js";
import { BATCH_OPENAPI_PATH } from "../../src/kit/schema/kubernetes-types.js";
import { schemaNumberOf, schemaOf } from "../../src/kit/schema/schema-number.js";
import { operator } from "../../src/operator.js";
import { useBuilds } from "../compatibility/builds.js";
import { clusterjob, kubectl } from "../support/cli.js";
import { EXECUTORS, runManifest, useCluster } from "../support/cluster.js";
import { describeUnless } from "../support/describe-unless.js";
import { startFaultProxy } from "../support/fault-proxy.js";
import { releaseUnavailable } from "../support/released.js";

const cluster = useCluster();
const CRD = { name: crdNameOf(ClusterJob) };

const run = (...args) => clusterjob(args, { kubeconfig: cluster.sandbox.kubeconfig });
const typed = (manifest) => ({
  apiVersion: `${ClusterJob.group}/${ClusterJob.version}`,
  kind: "ClusterJob",
  ...manifest,
});
const apply = (input, ...flags) => kubectl(cluster.sandbox, ["apply", ...flags, "-f", "-"], { input });
const failure = (code, pattern) => ({ code, stderr: expect.stringMatching(pattern) });
const installedNumber = async () => schemaNumberOf(await cluster.sandbox.client.get(CustomResourceDefinition, CRD));

/** A changed CRD takes a moment to be served. */
const createOnceAccepted = (manifest) =>
  expect.poll(() => cluster.sandbox.client.create(ClusterJob, manifest)).toBeDefined();

async function proxyFor(kubeconfig) {
  const proxy = await startFaultProxy(kubeconfig);
  onTestFinished(proxy.stop);
  return proxy;
}

describe("a newer Kubernetes", () => {
  /** Installs while the API server describes pods with a field and a value that no release of Kubernetes has. */
  async function installOnNewerKubernetes() {
    const client = cluster.sandbox.client.fork({});
    const document = await client.request({ method: "GET", path: BATCH_OPENAPI_PATH });
    const { schemas } = document.components;
    const { properties } = schemas["io.k8s.api.core.v1.PodSpec"];
    schemas["io.k8s.api.core.v1.Future"] = { type: "object", properties: { level: { type: "integer", default: 0 } } };
    properties.future = { allOf: [{ $ref: "#/components/schemas/io.k8s.api.core.v1.Future" }] };
    properties.dnsPolicy.enum.push("Future");
    const request = client.request.bind(client);
    client.request = async (asked) => (asked.path === BATCH_OPENAPI_PATH ? document : request(asked));
    await install(client, operator, { crdsOnly: true });
  }

  const pod = { future: { level: 1 }, dnsPolicy: "Future" };

  test("install adds the cluster's pod fields, which stay fixed in a run and outlast the next install", async () => {
    const { client } = cluster.sandbox;
    const manifest = runManifest({ suspend: true }, { name: "newer", pod });
    await expect(client.create(ClusterJob, manifest)).rejects.toThrow("unknown field");
    await installOnNewerKubernetes();
    await createOnceAccepted(manifest);

    const edit = { spec: { jobTemplate: { spec: { template: { spec: { future: { level: 2 } } } } } } };
    await expect(client.patch(ClusterJob, manifest.metadata, edit)).rejects.toThrow("changes only in a retry");
    const { generation } = (await client.get(CustomResourceDefinition, CRD)).metadata;
    expect(await run("install", "--crds-only")).toMatchObject({ code: 0 });
    expect((await client.get(CustomResourceDefinition, CRD)).metadata.generation).toBe(generation);
  });

  test.each([
    [{ futur: {} }, /unknown field .*futur/],
    [{ future: { levle: 1 } }, /unknown field .*future\.levle/],
    [{ dnsPolicy: "Futur" }, /dnsPolicy.*Futur/],
  ])("the misspelt %j is still refused", async (pod, message) => {
    const input = JSON.stringify(typed(runManifest({}, { pod })));
    expect(await apply(input)).toMatchObject(failure(1, message));
  });

  test("run -f takes the cluster's pod fields, and still refuses a misspelt one", async () => {
    const { client, kubeconfig } = cluster.sandbox;
    const runFile = (pod) => {
      const input = JSON.stringify(typed(runManifest({ suspend: true }, { name: "from-file", pod })));
      return clusterjob(["run", "-f", "-", "--detach", "--yes"], { kubeconfig, input });
    };
    // The OpenAPI document follows a changed CRD with a delay.
    await expect.poll(() => runFile({ future: { levle: 1 } })).toMatchObject(failure(2, /future\.levle\. Check its/));
    expect(await runFile(pod)).toMatchObject({ code: 0 });
    expect((await client.get(ClusterJob, { name: "from-file" })).spec.jobTemplate.spec.template.spec).toMatchObject(
      pod,
    );
  });

  // This API server is too old for these fields, so the request is as far as they can get.
  test.each(EXECUTORS)("newer fields are sent on under the %s executor", async (executor) => {
    await cluster.killController();
    const proxy = await proxyFor(cluster.controllerKubeconfig);
    await cluster.startController(proxy.kubeconfig);
    const taints = (value) => [{ key: "sla", value, effect: "NoSchedule" }];
    const fleet = await cluster.fleet({ a: { taints: taints("950") }, b: { taints: taints("900") } });
    const toleration = { key: "sla", operator: "Gt", value: "900" };
    const newer = { ...pod, schedulingGroup: { podGroupName: "g" } };
    const submitted = await fleet.submit({ executor }, { pod: { ...newer, tolerations: [toleration] } });
    expect((await submitted.ended()).nodes).toMatchObject({
      a: { state: "Failed", message: expect.stringContaining("unknown field") },
      b: { state: "Skipped" },
    });
    const isCreate = ({ method, path }) => method === "POST" && /\/(jobs|pods)$/.test(path);
    const { kind, spec } = JSON.parse(proxy.requests.find(isCreate).body);
    const sent = kind === Job.kind ? spec.template.spec : spec;
    expect(sent).toMatchObject({ ...newer, tolerations: expect.arrayContaining([toleration]) });
  });
});

describe("a cluster that lacks an API", () => {
  async function installWithout(part, code = 404) {
    const proxy = await proxyFor(cluster.sandbox.kubeconfig);
    proxy.inject(code, ({ path }) => path.includes(part));
    return clusterjob(["install", "--crds-only"], { kubeconfig: proxy.kubeconfig });
  }

  test("install names a kind that is not served", async () => {
    expect(await installWithout("/admissionregistration")).toMatchObject(
      failure(2, /does not serve ValidatingAdmissionPolicy in .*\nUpgrade Kubernetes/),
    );
  });

  test.each([404, 500])("install does without an OpenAPI document that gets %i, and says so", async (code) => {
    expect(await installWithout("/openapi", code)).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("warning: cannot read the cluster's pod fields"),
    });
  });
});

describe("an operator built on the kit", () => {
  const widgets = (shape) => {
    const names = { group: "example.test", version: "v1", kind: "Widget", plural: "widgets" };
    const Widget = defineResource({ ...names, spec: z.object(shape), status: z.object({}) });
    return defineOperator({ name: "widgets", controllers: [], resources: [Widget] });
  };

  test("may drop a field, and is warned", async () => {
    const { client } = cluster.sandbox;
    await install(client, widgets({ size: z.int(), colour: z.string() }), { crdsOnly: true });
    const lines = [];
    await install(client, widgets({ size: z.int() }), { crdsOnly: true, progress: (line) => lines.push(line) });
    expect(lines).toContainEqual(expect.stringMatching(/^warning: .* spec\.colour/));
    const crd = await client.get(CustomResourceDefinition, { name: "widgets.example.test" });
    expect(Object.keys(schemaOf(crd).properties.spec.properties)).toEqual(["size"]);
  });

  test("runs as a fixed user, since its image may have no numeric one", () => {
    const { spec } = installObjects(widgets({})).at(-1).object.spec.template;
    expect(spec.securityContext).toMatchObject({ runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532 });
  });
});

describe("after a newer copy was installed", () => {
  const { definition } = ClusterJob;
  const Newer = defineResource({ ...definition, spec: definition.spec.extend({ newer: z.string().optional() }) });
  const manifest = runManifest({ suspend: true, newer: "kept" }, { name: "with-newer-field" });
  const storedField = async () => (await cluster.sandbox.client.get(ClusterJob, manifest.metadata)).spec.newer;

  test("install is refused before it writes anything", async () => {
    await install(cluster.sandbox.client, { ...operator, resources: [Newer] }, { crdsOnly: true });
    await createOnceAccepted(manifest);
    const proxy = await proxyFor(cluster.sandbox.kubeconfig);
    expect(await clusterjob(["install"], { kubeconfig: proxy.kubeconfig })).toMatchObject(
      failure(2, /is schema \d+\. This program has schema \d+, which lacks spec\.newer\.\n.*--allow-downgrade/),
    );
    expect(proxy.requests.filter(({ method }) => method !== "GET")).toEqual([]);
    expect(await storedField()).toBe("kept");
  });

  test.each([[[]], [["--server-side", "--force-conflicts"]]])("so is kubectl apply %j", async (flags) => {
    const { stdout } = await run("manifests", "--crds-only");
    expect(await apply(stdout, ...flags)).toMatchObject(failure(1, /with the older schema/));
    expect(await storedField()).toBe("kept");
  });

  test("--allow-downgrade goes ahead, and the permission does not outlast the next install", async () => {
    expect(await run("install", "--crds-only", "--allow-downgrade")).toMatchObject({ code: 0 });
    await expect.poll(storedField).toBeUndefined();
    expect(await run("install", "--crds-only")).toMatchObject({ code: 0 });
    const { metadata } = await cluster.sandbox.client.get(CustomResourceDefinition, CRD);
    expect(Object.keys(metadata.annotations).join()).not.toContain("allow-downgrade");
  });
});

describeUnless(releaseUnavailable(), "the released program, which knows no schema numbers", () => {
  const { released } = useBuilds();

  test("is refused, until the CRDs are annotated as the refusal says", async () => {
    const { client, kubeconfig } = cluster.sandbox;
    const { rules } = await client.get(ClusterRole, { name: operator.name });
    const installReleased = () => released.cli(["install"], { kubeconfig });
    for (const resource of [ClusterJob, ClusterCronJob]) {
      const { message } = await installReleased().then(
        () => ({ message: "it was not refused" }),
        (error) => error,
      );
      const command = `kubectl annotate --overwrite crd ${crdNameOf(resource)} `;
      expect(message).toContain(command);
      const installed = await client.get(CustomResourceDefinition, { name: crdNameOf(resource) });
      expect(schemaNumberOf(installed)).toBe(schemaNumberOf(crdOf(resource)));
      expect((await client.get(ClusterRole, { name: operator.name })).rules).toEqual(rules);
      const args = message.match(/kubectl (annotate .*=\d+)/)[1].split(" ");
      expect(await kubectl(cluster.sandbox, args)).toMatchObject({ code: 0 });
    }
    await cluster.killController();
    await installReleased();
    expect(await installedNumber()).toBe(0);
    // It leaves the NodeSetup CRD behind, so that must stay reserved.
    const rulesOfAll = (await client.list(ValidatingAdmissionPolicy)).flatMap(
      ({ spec }) => spec.matchConstraints.resourceRules,
    );
    expect(rulesOfAll.flatMap(({ resources }) => resources)).toContain(NodeSetup.plural);
  });
});
