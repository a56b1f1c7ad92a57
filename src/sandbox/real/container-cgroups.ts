/**
 * runc makes a cgroup for each container, named after its ID, and a node that loses power leaves them behind.
 * This script removes those of the node roots given as arguments. The kernel refuses while one holds a process.
 */
export const REMOVE_CONTAINER_CGROUPS = `
ids=$(for root; do
  records="$root/var/lib/containerd/io.containerd.grpc.v1.cri"
  ls "$records/sandboxes" "$records/containers" 2>/dev/null
done | grep -Ex '[0-9a-f]{64}')
[ -z "$ids" ] || for _ in $(seq 50); do
  find /sys/fs/cgroup -depth -type d 2>/dev/null | grep -F "$ids" | xargs -r -d '\\n' rmdir && break
  sleep 0.1
done`;
