import { generateKeyPairSync } from "node:crypto";
import { existsSync } from "node:fs";
import { cp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Client } from "../../kit/client/client.js";
import { connect } from "../../kit/client/kubeconfig.js";
import type { Authority } from "../host/certificates.js";
import { writeKubeconfig } from "../host/kubeconfig-file.js";
import { API_SERVICE_ADDRESS, LOOPBACK, loopbackNetwork, type Network, SERVICE_RANGE } from "../host/network.js";
import { type Component, type Processes, StartError } from "../host/processes.js";

export const ETCD_FOLDER = "etcd";
// etcd wants "host:port" even for a Unix socket, and makes a file of that name in the sandbox's private folder.
const ETCD_SOCKET = "etcd:0";
const ETCD_PEER_URL = "unix://etcd-peer:0";

export interface ControlPlaneSetup {
  processes: Processes;
  programs: Record<"etcd" | "kube-apiserver" | "kube-controller-manager" | "kube-scheduler", string>;
  authority: Authority;
  simulate: boolean;
  signal?: AbortSignal;
}

export interface ApiServer {
  network: Network;
  /** An administrator's credentials. The caller closes the client. */
  kubeconfig: string;
  client: Client;
  restart(): Promise<void>;
  stop(): Promise<void>;
}

export async function startEtcd({ processes, programs, signal }: ControlPlaneSetup, data?: string): Promise<Component> {
  if (data) await cp(data, join(processes.directory, ETCD_FOLDER), { recursive: true });
  const etcd = processes.start(
    "etcd",
    [
      programs.etcd,
      `--data-dir=${ETCD_FOLDER}`,
      `--listen-client-urls=unix://${ETCD_SOCKET}`,
      `--advertise-client-urls=unix://${ETCD_SOCKET}`,
      `--listen-peer-urls=${ETCD_PEER_URL}`,
      `--initial-advertise-peer-urls=${ETCD_PEER_URL}`,
      `--initial-cluster=default=${ETCD_PEER_URL}`,
      "--heartbeat-interval=20",
      "--election-timeout=200",
    ],
    // An environment variable, because an etcd that lacks this option would refuse it as a flag.
    { env: { ETCD_UNSAFE_NO_FSYNC: "true" } },
  );
  await processes.waitFor("etcd", async () => existsSync(join(processes.directory, ETCD_SOCKET)), signal);
  return etcd;
}

/** Starts the API server and waits until it is ready. `extraFlags` come last, so they win. */
export async function startApiServer(
  { processes, programs, authority, simulate, signal }: ControlPlaneSetup,
  network: Network,
  extraFlags: string[],
): Promise<ApiServer> {
  await writeCredentials(processes.directory, authority, network);
  const kubeconfig = await writeKubeconfig(join(processes.directory, "kubeconfig"), {
    server: network.url,
    authority,
    user: await authority.issue("CN=admin, O=system:masters"),
  });
  const command = [
    ...network.enter,
    programs["kube-apiserver"],
    `--etcd-servers=unix://${ETCD_SOCKET}`,
    `--bind-address=${network.bindAddress}`,
    `--advertise-address=${network.address}`,
    `--secure-port=${network.port}`,
    `--service-cluster-ip-range=${SERVICE_RANGE}`,
    "--tls-cert-file=api-server.crt",
    "--tls-private-key-file=api-server.key",
    "--client-ca-file=ca.crt",
    "--kubelet-client-certificate=api-server.crt",
    "--kubelet-client-key=api-server.key",
    "--kubelet-certificate-authority=ca.crt",
    "--kubelet-preferred-address-types=InternalIP",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-account-key-file=service-account.pub",
    "--service-account-signing-key-file=service-account.key",
    "--authorization-mode=Node,RBAC",
    "--allow-privileged",
    // There is no kube-proxy, so the API server calls a webhook's pods instead of its Service's address.
    "--enable-aggregator-routing",
    "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
    // A loopback address is not a valid endpoint, and simulated nodes set their own taints.
    ...(simulate ? ["--endpoint-reconciler-type=none", "--disable-admission-plugins=TaintNodesByCondition"] : []),
    ...extraFlags,
  ];

  const launch = async (signal?: AbortSignal) => {
    const component = processes.start("kube-apiserver", command);
    const probe = connect({ kubeconfig });
    const ready = async () => {
      const body = await probe.stream({ path: "/readyz", signal: AbortSignal.timeout(2000) });
      return (await body.toArray()).join("") === "ok";
    };
    await processes.waitFor("kube-apiserver", ready, signal).finally(() => probe.close());
    return component;
  };
  let running = await launch(signal);
  return {
    network,
    kubeconfig,
    client: connect({ kubeconfig }),
    stop: () => running.stop(),
    async restart() {
      await running.stop();
      running = await launch();
    },
  };
}

/** Another program can take the port between our choosing it and the API server binding it. */
export async function startApiServerOnLoopback(setup: ControlPlaneSetup, flags: string[]): Promise<ApiServer> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await startApiServer(setup, await loopbackNetwork(), flags);
    } catch (error) {
      const portTaken = error instanceof StartError && error.message.includes("address already in use");
      if (!portTaken || attempt === 3) throw error;
    }
  }
}

async function writeCredentials(directory: string, authority: Authority, network: Network): Promise<void> {
  const hosts = [LOOPBACK, network.address, API_SERVICE_ADDRESS, "localhost", "kubernetes.default.svc"];
  const serving = await authority.issue("CN=kube-apiserver", hosts);
  const tokens = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const files = {
    "ca.crt": authority.certificate,
    "api-server.crt": serving.certificate,
    "api-server.key": serving.key,
    "service-account.pub": tokens.publicKey.export({ type: "spki", format: "pem" }),
    "service-account.key": tokens.privateKey.export({ type: "sec1", format: "pem" }),
  };
  for (const [name, content] of Object.entries(files)) await writeFile(join(directory, name), content, { mode: 0o600 });
}
