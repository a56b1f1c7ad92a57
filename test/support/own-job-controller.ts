import { afterAll, beforeAll, onTestFinished } from "vitest";
import { Processes } from "../../src/sandbox/host/processes.js";
import { findKubernetesPrograms } from "../../src/sandbox/programs/kubernetes.js";
import { startFaultProxy } from "./fault-proxy.js";

export const WITHOUT_JOB_CONTROLLER = { controllerManagerFlags: ["--controllers=-job-controller"] };

export const isJobWatch = ({ watch, path }) => watch && path.endsWith("/jobs");

/** Runs Kubernetes' Job controller behind a fault proxy, for a cluster that was started `WITHOUT_JOB_CONTROLLER`. */
export function useOwnJobController(cluster) {
  let [proxy, processes] = [];
  beforeAll(async () => {
    proxy = await startFaultProxy(cluster.sandbox.kubeconfig);
    processes = await Processes.create();
    processes.start("job-controller", [
      (await findKubernetesPrograms({ kubelet: false }))["kube-controller-manager"],
      `--kubeconfig=${proxy.kubeconfig}`,
      "--controllers=job-controller",
      "--secure-port=0",
      "--leader-elect=false",
    ]);
  });
  afterAll(async () => {
    await processes?.stop();
    await proxy?.stop();
  });
  return {
    /**
     * It gets one more write to this namespace's Jobs through. Until the returned function is called, it then hears nothing
     * of Jobs, and its further writes there are lost. Before Kubernetes 1.34, the silence alone makes it err.
     */
    fallBehind(namespace) {
      let release;
      const stopWaiting = proxy.intercept(({ method, path }) => {
        if (method !== "PUT" || !path.includes(`/${namespace}/jobs/`)) return;
        if (release) return "drop-request";
        release = proxy.holdWatches(isJobWatch);
      });
      const catchUp = () => [stopWaiting(), release?.()];
      onTestFinished(catchUp);
      return catchUp;
    },
  };
}
