import { once } from "node:events";
import { existsSync } from "node:fs";
import { cp, mkdtemp, rename } from "node:fs/promises";
import { join } from "node:path";
import { inject } from "vitest";
import { install } from "../../src/kit/install/install.js";
import { operator } from "../../src/operator.js";
import { ETCD_FOLDER, startApiServerOnLoopback, startEtcd } from "../../src/sandbox/control-plane/api-server.js";
import { createAuthority } from "../../src/sandbox/host/certificates.js";
import { Processes } from "../../src/sandbox/host/processes.js";
import { findKubernetesPrograms } from "../../src/sandbox/programs/kubernetes.js";

/**
 * etcd's data folder just after `install`, without the Deployment. Checking our CRDs costs an API server more than its
 * own start does, so the first test file installs them, and the others start from a copy. It lasts for one test run.
 */
export async function installedEtcdData() {
  const folder = join(inject("scratchFolder"), "installed-etcd");
  if (existsSync(folder)) return folder;
  const draft = await mkdtemp(`${folder}-`);
  await installInto(draft);
  await rename(draft, folder).catch((error) => {
    const anotherFileWon = existsSync(folder);
    if (!anotherFileWon) throw error;
  });
  return folder;
}

/** No controller manager runs, since it would hand out this cluster's certificate authority to every namespace. */
async function installInto(folder) {
  const programs = await findKubernetesPrograms({ kubelet: false });
  const processes = await Processes.create();
  try {
    const setup = { processes, programs, authority: await createAuthority(), simulate: true };
    const { child: etcd } = await startEtcd(setup);
    const api = await startApiServerOnLoopback(setup, []);
    await install(api.client, operator, { withoutDeployment: true }).finally(() => api.client.close());
    await api.stop();
    // Unlike the sandbox's own way to stop it, this lets etcd write out what it holds in memory.
    etcd.kill("SIGTERM");
    await once(etcd, "exit");
    await cp(join(processes.directory, ETCD_FOLDER), folder, { recursive: true });
  } finally {
    await processes.stop();
  }
}
