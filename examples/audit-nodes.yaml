# Prints a report on each node, and changes nothing. A node fails if the kubelet's disk is too full, or if an
# account besides root has user ID 0. The other nodes still run.
# Change: MAX_DISK_PERCENT, and the checks. Mount any other file that your checks read.
#
#   clusterjob run -f examples/audit-nodes.yaml --output-dir reports
#   clusterjob report audit-nodes > audit.html
apiVersion: cluster-batch.beer1.com/v1alpha
kind: ClusterJob
metadata:
  name: audit-nodes
spec:
  strategy:
    type: all
  executor: Pod
  output: { keep: All } # The reports of nodes without findings outlive their pods too.
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 300
      template:
        spec:
          os: { name: linux }
          automountServiceAccountToken: false
          tolerations: [{ operator: Exists }]
          containers:
            - name: audit
              image: busybox:1.36
              env:
                - { name: MAX_DISK_PERCENT, value: "85" }
              command:
                - sh
                - -euc
                - |
                  set -o pipefail
                  os=$(sed -n 's/^PRETTY_NAME=//p' /node/os-release | tr -d '"')
                  disk=$(df -P /node/disk | awk 'NR == 2 { print $5 + 0 }')
                  superusers=$(awk -F: '$3 == 0 { print $1 }' /node/passwd | xargs)

                  echo "node: $NODE_NAME"
                  echo "os: $os"
                  echo "kernel: $(uname -r)"
                  echo "uptime_days: $(awk '{ print int($1 / 86400) }' /proc/uptime)"
                  echo "disk_percent: $disk"
                  echo "superusers: $superusers"

                  findings=
                  found() { findings="${findings:+$findings; }$1"; }
                  [ "$disk" -le "$MAX_DISK_PERCENT" ] || found "disk over $MAX_DISK_PERCENT% full"
                  [ "$superusers" = root ] || found "accounts with user ID 0: $superusers"
                  echo "findings: ${findings:-none}" | tee /dev/termination-log
                  [ -z "$findings" ]
              terminationMessagePolicy: FallbackToLogsOnError
              securityContext:
                runAsNonRoot: true
                runAsUser: 65534
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                seccompProfile: { type: RuntimeDefault }
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: os-release, mountPath: /node/os-release, readOnly: true }
                - { name: passwd, mountPath: /node/passwd, readOnly: true }
                - { name: disk, mountPath: /node/disk, readOnly: true }
          volumes:
            - name: os-release
              hostPath: { path: /etc/os-release, type: File }
            - name: passwd
              hostPath: { path: /etc/passwd, type: File }
            - name: disk # An emptyDir is on the kubelet's disk, so df can measure that disk without seeing its files.
              emptyDir: {}
