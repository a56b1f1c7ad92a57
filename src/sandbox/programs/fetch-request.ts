import type { Staging } from "./cache.js";

export type Program = "etcd" | "kube-apiserver" | "kube-controller-manager" | "kube-scheduler" | "kubectl" | "kubelet";

export type Progress = (message: string) => void;

export interface FetchOptions {
  progress?: Progress;
  signal?: AbortSignal;
}

/**
 * A request to fetch `programs` into `output`. On failure, a source throws a UserError with the cause but no advice.
 */
export interface FetchRequest extends FetchOptions, Staging {
  programs: Program[];
  /** A full Kubernetes version, or a minor one that stands for its newest patch. */
  version: string;
}
