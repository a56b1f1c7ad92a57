# Sets net.ipv4.tcp_keepalive_time to 600 on each node, and keeps it across reboots in /etc/sysctl.d.
# It tries one node first, and stops at the first failure.
# Change: KEY and VALUE. For a key outside net.*, mount /proc/sys at /node/sys in place of /proc/sys/net.
# Do not do that in the sandbox: most such keys are kernel-wide, and sandbox nodes share your machine's kernel.
# To cover nodes that join later, use sysctl-setup.yaml.
#
#   clusterjob run -f examples/set-sysctl.yaml --rm
apiVersion: cluster-batch.beer1.com/v1alpha
kind: ClusterJob
metadata:
  name: set-sysctl
spec:
  strategy:
    type: all
    canaryNodes: 1
    maxParallel: 25%
  failureStrategy: exit
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 300
      template:
        spec:
          os: { name: linux }
          automountServiceAccountToken: false
          hostNetwork: true # Otherwise a net.* key would change for this pod alone.
          containers:
            - name: set
              image: busybox:1.36
              env:
                - { name: KEY, value: net.ipv4.tcp_keepalive_time }
                - { name: VALUE, value: "600" }
              command:
                - sh
                - -euc
                - |
                  setting=/node/sys/$(echo "$KEY" | tr ./ /.)
                  [ -f "$setting" ] || { echo "no sysctl $KEY: check KEY and the volume sysctls" >&2; exit 1; }
                  current() { tr '\t' ' ' < "$setting"; }
                  before=$(current)
                  echo "$VALUE" > "$setting" || { echo "could not set $KEY to $VALUE" >&2; exit 1; }
                  [ "$(current)" = "$VALUE" ] || { echo "$KEY is now $(current), not $VALUE" >&2; exit 1; }

                  # Only a value that the kernel took is kept for the next boot.
                  draft=$(mktemp /node/sysctl.d/.draft.XXXXXX)
                  trap 'rm -f "$draft"' EXIT
                  echo "$KEY = $VALUE" > "$draft"
                  chmod 644 "$draft"
                  sync "$draft"
                  mv -T "$draft" "/node/sysctl.d/99-$(echo "$KEY" | tr / .).conf"
                  echo "$KEY = $VALUE, was $before" | tee /dev/termination-log
              terminationMessagePolicy: FallbackToLogsOnError
              securityContext:
                runAsUser: 0
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                seccompProfile: { type: RuntimeDefault }
                capabilities: { drop: [ALL] } # A few keys need NET_ADMIN or SYS_ADMIN.
              volumeMounts:
                - { name: sysctls, mountPath: /node/sys/net }
                - { name: boot-settings, mountPath: /node/sysctl.d }
          volumes:
            - name: sysctls
              hostPath: { path: /proc/sys/net, type: Directory }
            - name: boot-settings
              hostPath: { path: /etc/sysctl.d, type: DirectoryOrCreate }
