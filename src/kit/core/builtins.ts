import type * as k8s from "@kubernetes/client-node";
import type { Kind, KubeObject, Wire } from "./kind.js";

function builtin<T extends KubeObject>(apiVersion: string, kind: string, scope: "Namespaced" | "Cluster"): Kind<T> {
  const [version = "", group = ""] = apiVersion.split("/").reverse();
  const plural = `${kind.toLowerCase().replace(/y$/, "ie")}s`;
  return { group, version, kind, plural, namespaced: scope === "Namespaced" };
}

export type Pod = Wire<k8s.V1Pod>;
export type Node = Wire<k8s.V1Node>;
export type Job = Wire<k8s.V1Job>;
export type Event = Wire<k8s.CoreV1Event>;
export type Namespace = Wire<k8s.V1Namespace>;
export type ConfigMap = Wire<k8s.V1ConfigMap>;
export type ServiceAccount = Wire<k8s.V1ServiceAccount>;
export type Service = Wire<k8s.V1Service>;
export type PodDisruptionBudget = Wire<k8s.V1PodDisruptionBudget>;
export type Deployment = Wire<k8s.V1Deployment>;
export type StatefulSet = Wire<k8s.V1StatefulSet>;
export type DaemonSet = Wire<k8s.V1DaemonSet>;
export type Secret = Wire<k8s.V1Secret>;
export type PersistentVolumeClaim = Wire<k8s.V1PersistentVolumeClaim>;
export type PersistentVolume = Wire<k8s.V1PersistentVolume>;
export type Lease = Wire<k8s.V1Lease>;
export type Role = Wire<k8s.V1Role>;
export type RoleBinding = Wire<k8s.V1RoleBinding>;
export type ClusterRole = Wire<k8s.V1ClusterRole>;
export type ClusterRoleBinding = Wire<k8s.V1ClusterRoleBinding>;
export type CustomResourceDefinition = Wire<k8s.V1CustomResourceDefinition>;
export type ValidatingAdmissionPolicy = Wire<k8s.V1ValidatingAdmissionPolicy>;
export type ValidatingAdmissionPolicyBinding = Wire<k8s.V1ValidatingAdmissionPolicyBinding>;

const ADMISSION = "admissionregistration.k8s.io/v1";
const RBAC = "rbac.authorization.k8s.io/v1";

export const Pod = builtin<Pod>("v1", "Pod", "Namespaced");
export const Node = builtin<Node>("v1", "Node", "Cluster");
export const Job = builtin<Job>("batch/v1", "Job", "Namespaced");
export const Event = builtin<Event>("v1", "Event", "Namespaced");
export const Namespace = builtin<Namespace>("v1", "Namespace", "Cluster");
export const ConfigMap = builtin<ConfigMap>("v1", "ConfigMap", "Namespaced");
export const ServiceAccount = builtin<ServiceAccount>("v1", "ServiceAccount", "Namespaced");
export const Service = builtin<Service>("v1", "Service", "Namespaced");
export const PodDisruptionBudget = builtin<PodDisruptionBudget>("policy/v1", "PodDisruptionBudget", "Namespaced");
export const Deployment = builtin<Deployment>("apps/v1", "Deployment", "Namespaced");
export const StatefulSet = builtin<StatefulSet>("apps/v1", "StatefulSet", "Namespaced");
export const DaemonSet = builtin<DaemonSet>("apps/v1", "DaemonSet", "Namespaced");
export const Secret = builtin<Secret>("v1", "Secret", "Namespaced");
export const PersistentVolumeClaim = builtin<PersistentVolumeClaim>("v1", "PersistentVolumeClaim", "Namespaced");
export const PersistentVolume = builtin<PersistentVolume>("v1", "PersistentVolume", "Cluster");
export const Lease = builtin<Lease>("coordination.k8s.io/v1", "Lease", "Namespaced");
export const Role = builtin<Role>(RBAC, "Role", "Namespaced");
export const RoleBinding = builtin<RoleBinding>(RBAC, "RoleBinding", "Namespaced");
export const ClusterRole = builtin<ClusterRole>(RBAC, "ClusterRole", "Cluster");
export const ClusterRoleBinding = builtin<ClusterRoleBinding>(RBAC, "ClusterRoleBinding", "Cluster");
export const CustomResourceDefinition = builtin<CustomResourceDefinition>(
  "apiextensions.k8s.io/v1",
  "CustomResourceDefinition",
  "Cluster",
);
export const ValidatingAdmissionPolicy = builtin<ValidatingAdmissionPolicy>(
  ADMISSION,
  "ValidatingAdmissionPolicy",
  "Cluster",
);
export const ValidatingAdmissionPolicyBinding = builtin<ValidatingAdmissionPolicyBinding>(
  ADMISSION,
  "ValidatingAdmissionPolicyBinding",
  "Cluster",
);
