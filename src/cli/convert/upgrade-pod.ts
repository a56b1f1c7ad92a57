// The pod that system-upgrade-controller would make for a Plan. Tasks rely on its mounts, variables and privileges.
import { isDeepStrictEqual } from "node:util";
import type { PodSpec } from "../../api/fields/template-parts.js";
import { UserError } from "../../kit/index.js";
import type { Container } from "../task/steps.js";
import { NotConvertible, POD_PATH, type Source, shapeAt } from "./conversion.js";
import type { Fields } from "./fields.js";

type Volume = NonNullable<PodSpec["volumes"]>[number];
type Mount = NonNullable<Container["volumeMounts"]>[number];

interface Mounted {
  volume: Volume;
  mount: Omit<Mount, "name">;
}

const PRIVILEGED = { privileged: true, capabilities: { add: ["CAP_SYS_BOOT"] } };
const POD_VARIABLES = { NODE_NAME: "spec.nodeName", POD_NAME: "metadata.name", POD_UID: "metadata.uid" };

const POD_INFO = ["labels", "annotations"].map((path) => ({ path, fieldRef: { fieldPath: `metadata.${path}` } }));
const ALWAYS_MOUNTED: Mounted[] = [
  { volume: { name: "host-root", hostPath: { path: "/", type: "Directory" } }, mount: { mountPath: "/host" } },
  {
    volume: { name: "pod-info", downwardAPI: { items: POD_INFO } },
    mount: { mountPath: "/run/system-upgrade/pod", readOnly: true },
  },
];

const required = (fields: Fields, key: string): string => fields.text(key) || fields.missing(key);

function mountedSecret(secret: Fields, index: number, note: Source["note"]): Mounted {
  const secretName = required(secret, "name");
  const path = secret.text("path") || secretName;
  const optional = secret.boolean("ignoreUpdates") || undefined;
  if (!optional)
    note(`A change to the Secret ${secretName} no longer runs the nodes again. Change spec.rerun for that.`);
  return {
    // A Secret's name may have dots, and a volume's may not.
    volume: { name: `secret-${index}`, secret: { secretName, defaultMode: secret.integer("defaultMode"), optional } },
    mount: { mountPath: path.startsWith("/") ? path : `/run/system-upgrade/secrets/${path}`, readOnly: true },
  };
}

function taggedImage(fields: Fields, version: string | undefined): string {
  const image = required(fields, "image");
  if (/[:@]/.test(image.slice(image.lastIndexOf("/") + 1))) return image;
  if (version) return `${image}:${version}`;
  throw new NotConvertible(
    `${fields.pathOf("image")} has no tag, and a NodeSetup follows no channel. Set spec.version.`,
  );
}

export function upgradePodOf({ spec, metadata, note }: Source): PodSpec {
  // An image tag cannot have a "+", as in v1.33.1+k3s1.
  const version = spec.text("version")?.replaceAll("+", "-");
  const shared = [...ALWAYS_MOUNTED, ...spec.maps("secrets").map((each, index) => mountedSecret(each, index, note))];
  const volumes = new Map<string, Volume>();

  function containerOf(name: "prepare" | "upgrade"): Container {
    const fields = spec.map(name);
    const copy = <K extends keyof Container>(field: K, key: string = field) =>
      fields.get<Container[K]>(key, shapeAt(`${POD_PATH}.containers.${field}`));
    const own = fields.maps("volumes").map((volume) => ({
      volume: { name: required(volume, "name"), hostPath: { path: required(volume, "source") } },
      mount: { mountPath: required(volume, "destination") },
    }));
    const mounted = [...shared, ...own];
    for (const { volume } of mounted) {
      if (!isDeepStrictEqual(volumes.get(volume.name) ?? volume, volume)) {
        throw new UserError(
          `${fields.pathOf("volumes")}: the name ${volume.name} is taken by another volume. Rename it.`,
        );
      }
      volumes.set(volume.name, volume);
    }
    return {
      name,
      image: taggedImage(fields, version),
      imagePullPolicy: "Always",
      command: copy("command"),
      args: copy("args"),
      env: [
        ...Object.entries(POD_VARIABLES).map(([suffix, fieldPath]) => ({
          name: `SYSTEM_UPGRADE_${suffix}`,
          valueFrom: { fieldRef: { fieldPath } },
        })),
        ...(copy("env", "envs") ?? []),
        { name: "SYSTEM_UPGRADE_PLAN_NAME", value: metadata.name },
        ...(version ? [{ name: "SYSTEM_UPGRADE_PLAN_LATEST_VERSION", value: version }] : []),
      ],
      envFrom: copy("envFrom"),
      securityContext: copy("securityContext") ?? (name === "upgrade" ? PRIVILEGED : undefined),
      volumeMounts: mounted.map(({ volume, mount }) => ({ name: volume.name, ...mount })),
    };
  }

  const containers = [spec.has("upgrade") ? containerOf("upgrade") : spec.missing("upgrade")];
  const initContainers = spec.has("prepare") ? [containerOf("prepare")] : undefined;
  const copy = <K extends keyof PodSpec>(field: K) => spec.get<PodSpec[K]>(field, shapeAt(`${POD_PATH}.${field}`));
  const unset = version ? "is" : "and SYSTEM_UPGRADE_PLAN_LATEST_VERSION are";
  note(
    `SYSTEM_UPGRADE_PLAN_LATEST_HASH ${unset} not set. The pod is the one that the controller makes for Linux nodes.`,
  );
  return {
    hostIPC: true,
    hostPID: true,
    hostNetwork: true,
    dnsPolicy: "ClusterFirstWithHostNet",
    serviceAccountName: copy("serviceAccountName"),
    priorityClassName: copy("priorityClassName"),
    imagePullSecrets: copy("imagePullSecrets"),
    tolerations: [
      { key: "node.kubernetes.io/unschedulable", operator: "Exists", effect: "NoSchedule" },
      ...(copy("tolerations") ?? []),
    ],
    initContainers,
    containers,
    volumes: [...volumes.values()],
  };
}
