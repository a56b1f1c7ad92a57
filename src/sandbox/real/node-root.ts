import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, cp, mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Authority } from "../host/certificates.js";
import { writeKubeconfig } from "../host/kubeconfig-file.js";
import type { Taint } from "../host/registration.js";
import { PAUSE_IMAGE } from "./base-images.js";

export interface NodeSettings {
  name: string;
  taints: Taint[];
  address: string;
  podRange: string;
  server: string;
  authority: Authority;
  cniFolder: string;
  snapshotter: string;
}

/** Writes the files that each node has its own copy of. The boot script mounts the rest from the machine. */
export async function writeNodeRoot(root: string, settings: NodeSettings): Promise<void> {
  const { name, address, server, authority } = settings;
  const folders = ["dev", "etc", "home", "mnt", "opt", "proc", "root", "run", "sys", "tmp", "var/log", "var/tmp"];
  for (const folder of folders) await mkdir(join(root, folder), { recursive: true });
  for (const folder of ["tmp", "var/tmp"]) await chmod(join(root, folder), 0o1777);

  const identity = await authority.issue(`CN=system:node:${name}, O=system:nodes`, [address]);
  const files = {
    hostname: `${name}\n`,
    hosts: `127.0.0.1 localhost\n${address} ${name}\n`,
    "resolv.conf": "",
    "machine-id": `${randomBytes(16).toString("hex")}\n`,
    passwd: "root:x:0:0::/root:/bin/sh\n",
    group: "root:x:0:\n",
    "containerd/config.toml": containerdConfig(settings),
    "cni/net.d/10-sandbox.conflist": JSON.stringify(cniConfig(settings)),
    "kubernetes/kubelet.json": JSON.stringify({ ...KUBELET_CONFIG, registerWithTaints: settings.taints }),
    "kubernetes/ca.crt": authority.certificate,
    "kubernetes/kubelet.crt": identity.certificate,
  };
  const etc = join(root, "etc");
  for (const [path, content] of Object.entries(files)) {
    await mkdir(dirname(join(etc, path)), { recursive: true });
    await writeFile(join(etc, path), content);
  }
  await writeFile(join(etc, "kubernetes/kubelet.key"), identity.key, { mode: 0o600 });
  await writeKubeconfig(join(etc, "kubernetes/kubeconfig"), { server, authority, user: identity });

  // These describe the machine's /usr, which the node shares.
  for (const path of ["/etc/os-release", "/etc/ld.so.cache"].filter(existsSync)) {
    await writeFile(join(root, path), await readFile(path));
  }
  if (existsSync("/etc/alternatives")) {
    await cp("/etc/alternatives", join(etc, "alternatives"), { recursive: true, verbatimSymlinks: true });
  }
}

function containerdConfig({ cniFolder, snapshotter }: NodeSettings): string {
  return `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${PAUSE_IMAGE}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni.bin_dir = ${JSON.stringify(cniFolder)}
containerd.snapshotter = "${snapshotter}"
`;
}

function cniConfig({ podRange }: NodeSettings) {
  const ipam = { type: "host-local", subnet: podRange, routes: [{ dst: "0.0.0.0/0" }], dataDir: "/run/cni-addresses" };
  return { cniVersion: "0.4.0", name: "sandbox", plugins: [{ type: "bridge", bridge: "cni0", isGateway: true, ipam }] };
}

const KUBELET_CONFIG = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
  tlsCertFile: "/etc/kubernetes/kubelet.crt",
  tlsPrivateKeyFile: "/etc/kubernetes/kubelet.key",
  authentication: { x509: { clientCAFile: "/etc/kubernetes/ca.crt" }, webhook: { enabled: false } },
  authorization: { mode: "AlwaysAllow" },
  volumePluginDir: "/var/lib/kubelet/volume-plugins",
  resolvConf: "",
  // Nothing answers there, but without an address every pod gets a warning.
  clusterDNS: ["10.96.0.10"],
  // The kernel, its cgroups and the disk are the machine's: the kubelet must not manage them.
  protectKernelDefaults: true,
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  failSwapOn: false,
  makeIPTablesUtilChains: false,
  oomScoreAdj: 0,
  localStorageCapacityIsolation: false,
  evictionHard: { "nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%" },
  imageGCHighThresholdPercent: 100,
};
