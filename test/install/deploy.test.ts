import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { devNull, tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import { promisify } from "node:util";
import { afterAll, describe, expect, test } from "vitest";
import { parse, parseAllDocuments, stringify } from "yaml";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { LEFT_CORDONED_ANNOTATION, RESULT_FINALIZER, RUN_FINALIZER } from "../../src/api/names.js";
import { connect } from "../../src/kit/client/kubeconfig.js";
import {
  ClusterRole,
  CustomResourceDefinition,
  Deployment,
  Job,
  Namespace,
  Pod,
  RoleBinding,
  ServiceAccount,
} from "../../src/kit/core/builtins.js";
import { chartTemplates } from "../../src/kit/install/deploy-files.js";
import { installObjects } from "../../src/kit/install/objects.js";
import { operator } from "../../src/operator.js";
import { clusterjob, startClusterjob } from "../support/cli.js";
import { runManifest, useCluster } from "../support/cluster.js";
import { parkedAt } from "../support/maintained-fleet.js";
import { findTool } from "../support/tools.js";

const [helm, kustomize, promtool] = await Promise.all(["helm", "kustomize", "promtool"].map(findTool));
const CHART = "deploy/chart";
const ALERTS = resolve(CHART, "files/alerts.yaml");
const OPERATOR = { name: "clusterjob", namespace: "clusterjob-system" };

const folder = mkdtempSync(join(tmpdir(), "clusterjob-deploy-"));
afterAll(() => rmSync(folder, { recursive: true }));

async function tool(path, args, kubeconfig = devNull) {
  const env = { PATH: process.env.PATH, HOME: folder, KUBECONFIG: kubeconfig };
  return (await promisify(execFile)(path, args, { env, maxBuffer: 1e8 })).stdout;
}

function byName(text) {
  const objects = parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
  return Object.fromEntries(objects.map((object) => [`${object.kind} ${object.metadata.name}`, object]));
}

const render = (...args) => tool(helm, ["template", "release", CHART, "--kube-version=1.30.0", ...args]);

describe("what is shipped", () => {
  let printed;
  const manifests = () => (printed ??= clusterjob(["manifests"]).then(({ stdout }) => byName(stdout)));

  test.skipIf(!kustomize)("the kustomize base has the objects of `manifests`", async () => {
    expect(byName(await tool(kustomize, ["build", "deploy/kustomize"]))).toEqual(await manifests());
  });

  test.skipIf(!helm)("so has the chart, but for the namespace, and it keeps its CRDs", async () => {
    const { "Namespace clusterjob-system": _, ...expected } = structuredClone(await manifests());
    for (const { object } of installObjects(operator, { crdsOnly: true })) {
      const { metadata } = expected[`${object.kind} ${object.metadata.name}`];
      metadata.annotations = { ...metadata.annotations, "helm.sh/resource-policy": "keep" };
    }
    expect(byName(await render("-n", OPERATOR.namespace))).toEqual(expected);
  });

  test.skipIf(!helm)("the chart takes its values and any namespace, and passes lint", async () => {
    const values = [
      "image.repository=example.com/operator,image.tag=7,image.pullPolicy=Never,replicas=0",
      "extraArgs={--log-level=debug},tolerations[0].operator=Exists,serviceMonitor.labels.team=a",
      "serviceMonitor.enabled=true,prometheusRule.enabled=true,networkPolicy.enabled=true",
    ].map((settings) => `--set=${settings}`);
    await tool(helm, ["lint", "--strict", CHART, ...values]);
    const text = await render("-n", "123", ...values);
    expect(text).not.toContain(OPERATOR.namespace);
    const objects = byName(text);
    const { replicas, template } = objects["Deployment clusterjob"].spec;
    const [{ image, imagePullPolicy, args }] = template.spec.containers;
    expect([replicas, image, imagePullPolicy]).toEqual([0, "example.com/operator:7", "Never"]);
    expect([args[0], args.at(-1)]).toEqual(["controller", "--log-level=debug"]);
    expect(template.spec.tolerations).toEqual([{ operator: "Exists" }]);
    expect(objects["PrometheusRule clusterjob"].spec).toEqual(parse(readFileSync(ALERTS, "utf8")));
    expect(objects["ServiceMonitor clusterjob"].metadata).toMatchObject({ namespace: "123", labels: { team: "a" } });
    expect(objects["NetworkPolicy clusterjob"].spec.ingress).toEqual([{ ports: [{ port: "metrics" }] }]);
  });

  test("the pods leave their IDs to the cluster, and the images' users are numbers", async () => {
    const deployment = (await manifests())["Deployment clusterjob"];
    expect(deployment.spec.template.spec.securityContext.runAsNonRoot).toBe(true);
    expect(JSON.stringify(deployment)).not.toMatch(/runAsUser|runAsGroup|fsGroup/);
    for (const path of ["Dockerfile", "src/scaffold/templates/project/Dockerfile.tmpl"]) {
      expect(readFileSync(path, "utf8")).toMatch(/^USER [1-9]\d*:\d+$/m);
    }
  });

  async function podTemplateWith(values) {
    const path = join(folder, "values.yaml");
    writeFileSync(path, stringify(values));
    const text = await render(`--values=${path}`, "--show-only=templates/controller.generated.yaml");
    return byName(text)["Deployment clusterjob"].spec.template;
  }

  test.skipIf(!helm)("the chart's pods can be fitted to a mesh, a proxy and a policy", async () => {
    const [annotations, env] = [{ "linkerd.io/inject": "disabled" }, [{ name: "NO_PROXY", value: "*" }]];
    const podLabels = { team: "a", "app.kubernetes.io/name": "other" };
    const podSecurityContext = { runAsUser: 1000680000 };
    expect(
      await podTemplateWith({ podLabels, podAnnotations: annotations, extraEnv: env, podSecurityContext }),
    ).toMatchObject({
      metadata: { annotations, labels: { team: "a", "app.kubernetes.io/name": "clusterjob" } },
      spec: { securityContext: { ...podSecurityContext, runAsNonRoot: true }, containers: [{ env }] },
    });
  });

  test.skipIf(!helm)("the chart does without the values that an older one lacked", async () => {
    const absent = { podLabels: null, podAnnotations: null, extraEnv: null, podSecurityContext: null };
    expect(await podTemplateWith(absent)).toEqual((await manifests())["Deployment clusterjob"].spec.template);
  });

  test.skipIf(!helm)("values from before the logs role existed install it", async () => {
    expect(await render("--set=logs=null")).toContain("name: clusterjob-logs");
  });

  test.skipIf(!helm)("the chart takes a date as the image's tag", async () => {
    expect((await podTemplateWith({ image: { tag: 20250101 } })).spec.containers[0].image).toBe("clusterjob:20250101");
  });

  test.skipIf(!helm || !kustomize).each(["maintenance", "logs"])(
    "each way can leave out only the %s role",
    async (feature) => {
      const name = `clusterjob-${feature}`;
      const role = [`ClusterRole ${name}`, `ClusterRoleBinding ${name}`];
      const all = Object.keys(await manifests());
      const missingFrom = (text) => {
        const objects = byName(text);
        return all.filter((key) => !(key in objects || key.startsWith("Namespace")));
      };
      const patches = [
        { target: { group: ClusterRole.group, name }, patch: "{$patch: delete, kind: Any, metadata: {name: any}}" },
      ];
      const resources = [relative(folder, "deploy/kustomize")];
      writeFileSync(join(folder, "kustomization.yaml"), stringify({ resources, patches }));
      const texts = await Promise.all([
        clusterjob(["manifests", `--no-${feature}`]).then(({ stdout }) => stdout),
        render(`--set=${feature}.enabled=false`),
        tool(kustomize, ["build", folder]),
      ]);
      expect(texts.map(missingFrom)).toEqual([role, role, role]);
    },
  );

  test("an operator's guard goes before the CRDs and stays with them", () => {
    const guarded = { ...operator, extras: () => [{ kind: ClusterRole, name: "guard", body: {}, beforeCrds: true }] };
    expect(installObjects(guarded, { crdsOnly: true })[0].object.metadata.name).toBe("guard");
    const { api, controller } = chartTemplates(guarded);
    expect(api).toContain("name: guard");
    expect(controller).not.toContain("name: guard");
  });

  test.skipIf(!promtool)("each alert fires when it should, and only then", async () => {
    await tool(promtool, ["check", "rules", ALERTS]);
    const firing = (time, ...names) => ({
      expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
      eval_time: time,
      exp_samples: names.map((name) => ({ labels: `{alertname="${name}"}`, value: 1 })),
    });
    const progress = "clusterjob_run_last_progress_timestamp_seconds";
    const input_series = [
      { series: 'clusterjob_leader{pod="a"}', values: "1x80 0x20" },
      { series: 'clusterjob_leader{pod="b"}', values: "0x100" },
      { series: 'clusterjob_run_failed{namespace="n",name="failed"}', values: "_x20 1x5" },
      { series: `${progress}{namespace="n",name="moving"}`, values: "0+60x100" },
      { series: `${progress}{namespace="n",name="stuck"}`, values: "0x75" },
      { series: 'clusterjob_setup_stalled{namespace="n",name="named"}', values: "0x24 1x20 0x60" },
      { series: 'clusterjob_setup_stranded_nodes{namespace="n",name="named"}', values: "0x24 2x10 0x70" },
      { series: 'clusterjob_setup_stranded_node_info{namespace="n",name="named",node="a"}', values: "_x25 1x10 stale" },
      { series: 'clusterjob_setup_stranded_node_info{namespace="n",name="named",node="b"}', values: "_x25 1x10 stale" },
      { series: 'clusterjob_setup_stranded_nodes{namespace="n",name="unnamed"}', values: "0x24 1x10 0x70" },
    ];
    const promql_expr_test = [
      firing("10m"),
      firing("22m", "ClusterJobFailed"),
      firing("42m", "NodeSetupStalled"),
      firing("55m"),
      firing("70m", "ClusterJobStuck"),
      firing("83m"),
      firing("90m", "ClusterJobNoLeader"),
    ];
    const stranded = (name, node) => ({
      exp_labels: { severity: "warning", namespace: "n", name, node },
      exp_annotations: {
        summary: `${node ?? "A node"} failed its set-up and keeps its startup taint. Run: clusterjob status nsu/${name} -n n`,
      },
    });
    const exp_alerts = [stranded("named", "a"), stranded("named", "b"), stranded("unnamed")];
    const alert_rule_test = [{ eval_time: "33m", alertname: "NodeSetupNodeStranded", exp_alerts }];
    const path = join(folder, "alerts.test.yaml");
    writeFileSync(
      path,
      stringify({ rule_files: [ALERTS], tests: [{ interval: "1m", input_series, promql_expr_test, alert_rule_test }] }),
    );
    await tool(promtool, ["test", "rules", path]);
  });

  test.each(["install", "uninstall", "manifests"])("%s refuses a namespace", async (command) => {
    const stderr = expect.stringContaining("takes no --namespace");
    expect(await clusterjob([command, "-n", "other"])).toMatchObject({ code: 2, stdout: "", stderr });
  });
});

// These tests end with the operator removed, so their order matters.
describe("in a cluster", () => {
  const cluster = useCluster();
  const run = (...args) => clusterjob(args, { kubeconfig: cluster.sandbox.kubeconfig });
  const refusal = (pattern) => ({ code: 2, stderr: expect.stringMatching(pattern) });

  async function userWith(role, namespace) {
    const metadata = { name: role, namespace };
    await cluster.sandbox.client.create(ServiceAccount, { metadata });
    const roleRef = { apiGroup: ClusterRole.group, kind: "ClusterRole", name: role };
    const subjects = [{ kind: "ServiceAccount", ...metadata }];
    await cluster.sandbox.client.create(RoleBinding, { metadata, roleRef, subjects });
    return cluster.sandbox.kubeconfigFor(metadata);
  }

  async function held() {
    const { client } = cluster.sandbox;
    const children = [...(await client.list(Job)), ...(await client.list(Pod))];
    return children.filter(({ metadata }) => metadata.finalizers?.includes(RESULT_FINALIZER));
  }

  test("an editor can run and read logs, a viewer can only look, and neither writes status", async (context) => {
    const fleet = await cluster.fleet(1);
    const { namespace } = fleet;
    const editor = await userWith("clusterjob-editor", namespace);
    const viewer = await userWith("clusterjob-viewer", namespace);
    const as = (kubeconfig, ...args) => clusterjob(["-n", namespace, ...args], { kubeconfig });
    const path = join(folder, "run.yaml");
    const kind = { apiVersion: `${ClusterJob.group}/${ClusterJob.version}`, kind: ClusterJob.kind };
    writeFileSync(path, stringify({ ...kind, ...runManifest({}, { namespace }) }));

    expect(await as(editor, "run", "-f", path, "--yes")).toMatchObject({ code: 0 });
    expect(fleet.started()).toEqual(["a"]);
    const completed = { code: 0, stdout: expect.stringContaining("Completed") };
    // The API server tells that a node has no logs only to a user who may read them.
    expect(
      await Promise.all([as(editor, "status", "run"), as(viewer, "status", "run"), as(editor, "logs", "run")]),
    ).toMatchObject([completed, completed, { code: 0, stderr: expect.stringContaining("serve no logs") }]);

    const clients = [viewer, editor].map((kubeconfig) => connect({ kubeconfig }));
    context.onTestFinished(() => clients.forEach((client) => void client.close()));
    const ref = { name: "run", namespace };
    const forbidden = (request) => expect(request).rejects.toMatchObject({ code: 403 });
    await forbidden(clients[0].create(ClusterJob, runManifest({}, { name: "other", namespace })));
    await forbidden(clients[0].patch(ClusterJob, ref, { spec: { suspend: true } }));
    await forbidden(clients[0].delete(ClusterJob, ref));
    for (const client of clients) await forbidden(client.patch(ClusterJob, ref, {}, { subresource: "status" }));
  });

  test("both replicas run on one node under restricted Pod Security, and install keeps their image", async () => {
    const { client } = cluster.sandbox;
    const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
    await client.patch(Namespace, { name: OPERATOR.namespace }, { metadata: { labels } });
    cluster.sandbox.simulated.script(OPERATOR.namespace, () => new Promise(() => {}));
    expect(await run("install", "--image", "example.com/operator:2")).toMatchObject({ code: 0 });
    const stderr = expect.stringMatching(/ClusterRole clusterjob-maintenance deleted.*keeps its image/s);
    const logsRole = () => client.find(ClusterRole, { name: "clusterjob-logs" });
    expect(await run("install", "--no-maintenance", "--no-logs")).toMatchObject({ code: 0, stderr });
    expect(await logsRole()).toBeUndefined();
    expect(await run("install")).toMatchObject({ code: 0, stderr: expect.stringContaining("maintenance applied") });
    expect(await logsRole()).toBeDefined();
    const { spec } = await client.get(Deployment, OPERATOR);
    expect(spec.template.spec.containers[0].image).toBe("example.com/operator:2");
    const nodes = async () =>
      (await client.list(Pod, { namespace: OPERATOR.namespace })).map((pod) => pod.spec.nodeName);
    await expect.poll(nodes).toEqual(["f1-a", "f1-a"]);
  });

  test("uninstall refuses while a run is active; forced, it frees even a late pod, and names the cordons that stay", async () => {
    const { client, kubeconfig } = cluster.sandbox;
    const fleet = await cluster.fleet(2);
    fleet.hold();
    const active = await fleet.submit();
    await expect.poll(fleet.running).toHaveLength(2);
    expect(await run("uninstall")).toMatchObject(refusal(/not ended: f2\/run\.\n.*--force/));
    expect(await client.find(Deployment, OPERATOR)).toBeDefined();
    expect(fleet.running()).toHaveLength(2);

    const maintained = await parkedAt(cluster, "RunningTask");
    const leftCordoned = { metadata: { annotations: { [LEFT_CORDONED_ANNOTATION]: "An earlier task failed." } } };
    const others = await cluster.fleet({ earlier: {}, lifted: {}, foreign: {} });
    await others.patchNode("earlier", { ...leftCordoned, spec: { unschedulable: true } });
    await others.patchNode("lifted", leftCordoned);
    await others.patchNode("foreign", { spec: { unschedulable: true } });

    await cluster.killController();
    const [{ metadata, spec }] = await active.pods();
    const { ended } = startClusterjob(["uninstall", "--force"], { kubeconfig });
    await expect.poll(active.find).toBeUndefined();
    const { namespace, labels, annotations } = metadata;
    const late = { name: `${metadata.name}x`, namespace, labels, annotations, finalizers: [RESULT_FINALIZER] };
    await client.create(Pod, { metadata: late, spec });
    const { code, stderr } = await ended;
    expect(code, stderr).toBe(0);
    expect(await client.find(Namespace, { name: OPERATOR.namespace })).toBeUndefined();
    const named = stderr.match(/(?<=^warning: node )\S+(?= stays cordoned)/gm);
    expect(named).toEqual([maintained.fleet.full("a"), others.full("earlier")]);
    expect((await maintained.fleet.marks("a")).cordoned).toBe(true);
    expect(await held()).toEqual([]);
    expect(await client.list(CustomResourceDefinition)).toEqual([]);
    expect(await client.list(ClusterRole, { labelSelector: "app.kubernetes.io/name=clusterjob" })).toEqual([]);
    await expect.poll(fleet.running).toEqual([]);
  });

  test.skipIf(!helm)("a Helm release is left to Helm, and uninstall clears what `helm uninstall` keeps", async () => {
    const { client, kubeconfig } = cluster.sandbox;
    await tool(helm, ["install", "release", CHART, "-n", "ops", "--create-namespace", "--set=replicas=0"], kubeconfig);
    expect(await Promise.all([run("install"), run("uninstall")])).toMatchObject(Array(2).fill(refusal(/Helm release/)));
    const manifest = runManifest();
    await client.create(ClusterJob, { ...manifest, metadata: { ...manifest.metadata, finalizers: [RUN_FINALIZER] } });

    await tool(helm, ["uninstall", "release", "-n", "ops"], kubeconfig);
    expect(await client.list(ClusterJob)).toHaveLength(1);
    expect(await run("uninstall", "--force")).toMatchObject({ code: 0 });
    expect(await client.list(CustomResourceDefinition)).toEqual([]);
  });
});
