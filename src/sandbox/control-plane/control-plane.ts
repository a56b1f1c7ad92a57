import { join } from "node:path";
import { ConfigMap, CustomResourceDefinition, ServiceAccount } from "../../kit/core/builtins.js";
import { isEstablished } from "../../kit/install/steps.js";
import { writeKubeconfig } from "../host/kubeconfig-file.js";
import type { ApiServer, ControlPlaneSetup } from "./api-server.js";

const LIFTED_LIMITS = ["--kube-api-qps=1000", "--kube-api-burst=2000"];

interface ControlPlaneOptions {
  crds?: CustomResourceDefinition[];
  stockLimits?: boolean;
  controllerManagerFlags?: string[];
}

/** Installs `crds`, then starts the controller manager and the scheduler. Resolves once pods can be created. */
export async function completeControlPlane(
  { processes, programs, authority, simulate, signal }: ControlPlaneSetup,
  { client, network }: ApiServer,
  { crds = [], stockLimits = false, controllerManagerFlags = [] }: ControlPlaneOptions,
): Promise<void> {
  // Create the CRDs first, because a running garbage collector looks for new kinds only every 30 s.
  for (const crd of crds) {
    const { metadata } = await client.create(CustomResourceDefinition, crd);
    await processes.waitFor("kube-apiserver", () => isEstablished(client, metadata), signal);
  }

  const start = async (name: "kube-controller-manager" | "kube-scheduler", flags: string[]) => {
    const kubeconfig = await writeKubeconfig(join(processes.directory, `${name}.kubeconfig`), {
      server: `https://${network.address}:${network.port}`,
      authority,
      user: await authority.issue(`CN=system:${name}, O=system:masters`),
    });
    processes.start(name, [
      ...network.enter,
      programs[name],
      `--kubeconfig=${kubeconfig}`,
      "--secure-port=0",
      "--leader-elect=false",
      ...(stockLimits ? [] : LIFTED_LIMITS),
      ...flags,
    ]);
  };
  await start("kube-scheduler", []);
  await start("kube-controller-manager", [
    "--root-ca-file=ca.crt",
    "--service-account-private-key-file=service-account.key",
    // Its default is a folder under /usr, which it would create.
    `--flex-volume-plugin-dir=${join(processes.directory, "volume-plugins")}`,
    ...(simulate ? ["--controllers=*,-node-lifecycle-controller"] : []),
    ...controllerManagerFlags,
  ]);

  const podsCanRun = async () => {
    await client.get(ServiceAccount, { namespace: "default", name: "default" });
    await client.get(ConfigMap, { namespace: "default", name: "kube-root-ca.crt" });
    return true;
  };
  await processes.waitFor("kube-controller-manager", podsCanRun, signal);
}
