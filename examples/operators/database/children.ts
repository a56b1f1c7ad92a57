import { createHash, randomBytes } from "node:crypto";
import type { Secret, Service, StatefulSet } from "clusterjob/kit";
import { engines, readyScript, startScript } from "./engines.js";
import type { Database } from "./resource.js";

/** Holds the Database's name, on its pods and volume claims. */
export const LABEL = "myapp.example.com/database";
const DIGEST = "myapp.example.com/password-digest";
/** The engine's own user in both official images. */
const USER = 999;

export const secretNameOf = ({ metadata }: Database) => `${metadata.name}-password`;

/**
 * Keeps the stored password unless someone has edited it, and otherwise generates a new one. The Secret is not
 * immutable, because kubelets cache immutable Secrets and would keep using the old password after a replacement.
 */
export function secretFor(database: Database, stored: Secret | undefined): Secret {
  const digestOf = (text: string) => createHash("sha256").update(text).digest("hex");
  const old = stored?.data?.password;
  const isIntact = old !== undefined && digestOf(old) === stored?.metadata?.annotations?.[DIGEST];
  // MySQL replicates with passwords of at most 32 characters.
  const password = isIntact ? old : btoa(randomBytes(16).toString("hex"));
  const annotations = { [DIGEST]: digestOf(password) };
  return { metadata: { name: secretNameOf(database), annotations }, data: { password } };
}

/** Each has a suffix, so that no two Databases want the same Service. */
export function servicesFor({ metadata: { name }, spec }: Database): Service[] {
  const ports = [{ name: spec.engine, port: engines[spec.engine].port }];
  const selector = { [LABEL]: name };
  const primary = { ...selector, "statefulset.kubernetes.io/pod-name": `${name}-0` };
  return [
    { metadata: { name: `${name}-pods` }, spec: { ports, selector, clusterIP: "None" } },
    { metadata: { name: `${name}-primary` }, spec: { ports, selector: primary } },
    { metadata: { name: `${name}-read` }, spec: { ports, selector } },
  ];
}

export function statefulSetFor(database: Database, secret: Secret): StatefulSet {
  const { metadata, spec } = database;
  const { name } = metadata;
  const engine = engines[spec.engine];
  const labels = { [LABEL]: name };
  const container = {
    name: "database",
    image: spec.image ?? engine.image,
    command: ["sh", "-c", startScript(engine)],
    env: [
      { name: "POD", valueFrom: { fieldRef: { apiVersion: "v1", fieldPath: "metadata.name" } } },
      { name: "PRIMARY", value: `${name}-0.${name}-pods` },
      { name: "PASSWORD", valueFrom: { secretKeyRef: { name: secretNameOf(database), key: "password" } } },
    ],
    ports: [{ name: spec.engine, containerPort: engine.port }],
    readinessProbe: { exec: { command: ["sh", "-c", readyScript(engine)] }, periodSeconds: 3, timeoutSeconds: 30 },
    volumeMounts: [{ name: "data", mountPath: "/data" }],
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
  };
  return {
    metadata: { name },
    spec: {
      replicas: spec.replicas,
      serviceName: `${name}-pods`,
      // Replicas wait for the primary themselves. With OrderedReady, a broken pod would block the update that fixes it.
      podManagementPolicy: "Parallel",
      selector: { matchLabels: labels },
      template: {
        // With the Secret's digest here, a new password restarts the pods.
        metadata: { labels, annotations: { [DIGEST]: secret.metadata?.annotations?.[DIGEST] ?? "" } },
        spec: {
          containers: [container],
          automountServiceAccountToken: false,
          securityContext: {
            runAsNonRoot: true,
            runAsUser: USER,
            runAsGroup: USER,
            fsGroup: USER,
            fsGroupChangePolicy: "OnRootMismatch",
            seccompProfile: { type: "RuntimeDefault" },
          },
        },
      },
      volumeClaimTemplates: [
        {
          metadata: { name: "data", labels },
          spec: {
            accessModes: ["ReadWriteOnce"],
            resources: { requests: { storage: spec.storage } },
            storageClassName: spec.storageClass,
          },
        },
      ],
    },
  };
}
