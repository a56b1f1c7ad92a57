# On weekend nights, zone by zone and one node at a time: drains a node, upgrades its kernel, reboots it and verifies
# that it runs the new kernel. Nodes that need no reboot are left alone. The first failure stops the run.
# For Ubuntu nodes, and not for the sandbox.
# Change: windows, maxParallel, maxUnavailable and KERNEL, the package that your nodes' kernel comes from.
#
#   clusterjob plan -f examples/kernel-patch.yaml
#   clusterjob run -f examples/kernel-patch.yaml --detach
apiVersion: cluster-batch.beer1.com/v1alpha
kind: ClusterJob
metadata:
  name: kernel-patch
spec:
  windows:
    - { days: [Sat, Sun], start: "22:00", end: "04:00", timeZone: Etc/UTC }
  strategy:
    type: perNodeGroup
    perNodeGroup: { groupLabel: topology.kubernetes.io/zone }
    maxParallel: 1
  failureStrategy: exit
  verify:
    timeoutSeconds: 120
    command:
      - sh
      - -euc
      - |
        # Ubuntu points this link at the newest installed kernel.
        newest=$(readlink /proc/1/root/boot/vmlinuz) || { echo "/boot/vmlinuz is not a link"; exit 2; }
        [ "$newest" = "vmlinuz-$(uname -r)" ] || { echo "booted $(uname -r), not $newest"; exit 1; }
  maintenance:
    maxUnavailable: 1 # Waits while another of these nodes is down or cordoned, whoever did that.
    check:
      command:
        - sh
        - -uc
        - |
          # Exit 1 means "not needed", so every error must exit with something else.
          node() { nsenter -t 1 -m -u -i -n -- "$@" & wait $!; }
          trap 'kill $!; wait; exit 143' TERM
          node test -d /run/systemd/system || { echo "cannot reach the node's systemd"; exit 2; }
          node dpkg -s "$KERNEL" > /dev/null || exit 2
          node test -e /run/reboot-required && exit 0
          node apt-get update -q || exit 2
          pending=$(node apt-get install --simulate --only-upgrade "$KERNEL") || exit 2
          echo "$pending" | grep '^Inst '
    drain: { timeoutSeconds: 900 }
    awaitReboot: { timeoutSeconds: 1800 }
  jobTemplate:
    spec:
      activeDeadlineSeconds: 1800
      template:
        spec:
          os: { name: linux }
          automountServiceAccountToken: false
          hostPID: true
          containers:
            - name: patch
              image: busybox:1.36
              env:
                - { name: KERNEL, value: linux-image-generic }
                - { name: DEBIAN_FRONTEND, value: noninteractive }
                - { name: NEEDRESTART_MODE, value: l } # Restarting the container runtime could end this task.
              command:
                - sh
                - -euc
                - |
                  # Runs a command on the node, and passes a cancel's SIGTERM on to it. nsenter -p would swallow that.
                  node() { nsenter -t 1 -m -u -i -n -- "$@" & wait $!; }
                  trap 'kill $! || true; wait; exit 143' TERM
                  node apt-get install -qy --only-upgrade -o DPkg::Lock::Timeout=300 "$KERNEL"
                  # The delay lets the kubelet report that the task succeeded.
                  node systemd-run --on-active=15 systemctl reboot
                  echo "patched, reboot scheduled" | tee /dev/termination-log
              terminationMessagePolicy: FallbackToLogsOnError
              securityContext: { privileged: true, runAsUser: 0 }
