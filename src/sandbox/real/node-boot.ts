import { BRIDGE_ADDRESS } from "../host/private-network.js";

/** The variables that the boot script reads. */
export type BootEnvironment = Record<
  | "NODE"
  | "LABELS"
  | "ADDRESS"
  | "MAC"
  | "POD_RANGE"
  | "NETWORK"
  | "ROOT"
  | "PID_FILE"
  | "BOOT_ID"
  | "PROGRAMS"
  | "KUBELET"
  | "IMAGES"
  | "LOADED_IMAGES"
  | "SNAPSHOTTER",
  string
>;

const JOIN_NETWORK = `
outside() { nsenter --net="$NETWORK" "$@"; }
# The kernel removes the link of an earlier boot only after a while.
outside ip link delete "$NODE" 2>/dev/null || true
ip link add eth0 address "$MAC" type veth peer name "$NODE" netns "$NETWORK"
outside ip link set "$NODE" master bridge0 up
outside ip route replace "$POD_RANGE" via "$ADDRESS"
ip link set lo up
ip address add "$ADDRESS/16" dev eth0
ip link set eth0 up
ip route add default via ${BRIDGE_ADDRESS}
echo 1 > /proc/sys/net/ipv4/ip_forward
echo "$NODE" > /proc/sys/kernel/hostname`;

const ENTER_ROOT = `
share() {
  if [ -d "$1" ]; then mkdir -p "$ROOT$2"; else touch "$ROOT$2"; fi
  mount --bind "$1" "$ROOT$2"
  mount -o remount,bind,ro "$ROOT$2"
}
mount --bind "$ROOT" "$ROOT"
for path in /usr /bin /sbin /lib /lib64; do
  if [ -L $path ]; then ln -sfn "$(readlink $path)" "$ROOT$path"; elif [ -d $path ]; then share $path $path; fi
done
share "$PROGRAMS" "$PROGRAMS"
share "$KUBELET" /opt/kubelet
share "$IMAGES" /opt/images.tar
share "$LOADED_IMAGES" /opt/loaded-images
cd "$ROOT"
ln -sfn ../run var/run
mount -t tmpfs -o mode=755 run run
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount --rbind /sys/fs/cgroup sys/fs/cgroup

# A /dev of its own keeps the machine's disks and terminals out of sight.
mount -t tmpfs -o mode=755 dev dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/fd /dev/stdin /dev/stdout /dev/stderr dev
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
mount -t tmpfs shm dev/shm
ln -s pts/ptmx dev/ptmx
ln -s null dev/kmsg

mkdir run/machine
pivot_root . run/machine
cd /
umount --lazy /run/machine
rmdir /run/machine
mount --make-rshared /`;

// The kubelet requires these kernel-wide settings. Mounting plain files over them satisfies it without changing them.
const MASK_KERNEL = `
mask() {
  file=$(mktemp /run/sysctl.XXXXXX)
  echo "$2" > "$file"
  chmod 644 "$file"
  if [ -e "/proc/sys/$1" ]; then mount --bind "$file" "/proc/sys/$1"; fi
}
mask vm/overcommit_memory 1
mask vm/panic_on_oom 0
mask kernel/panic 10
mask kernel/panic_on_oops 1
mask kernel/keys/root_maxkeys 1000000
mask kernel/keys/root_maxbytes 25000000
mask kernel/random/boot_id "$BOOT_ID"`;

const RUN_KUBELET = `
containerd --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do kill -0 $!; sleep 0.05; done
# Before the kubelet starts, since a pod may arrive as soon as the node has registered.
for archive in /opt/images.tar /opt/loaded-images/*; do
  [ ! -f "$archive" ] || ctr --namespace k8s.io images import --snapshotter "$SNAPSHOTTER" "$archive"
done
/opt/kubelet --config /etc/kubernetes/kubelet.json --kubeconfig /etc/kubernetes/kubeconfig \\
  --node-ip "$ADDRESS" --node-labels "$LABELS" &
wait $!`;

/** Process 1 of a node, in fresh namespaces. Every mount that it makes vanishes with it. */
export const BOOT_SCRIPT = `set -eu
# /proc is still the machine's, so this is the process ID as seen from outside.
read -r pid _ < /proc/self/stat
echo "$pid" > "$PID_FILE"
${JOIN_NETWORK}
${ENTER_ROOT}
${MASK_KERNEL}
${RUN_KUBELET}`;
