# Archives each node's /var/log, without pod logs, as /var/backups/node-logs/<node>-<date>.tar.gz on that node.
# A second run on the same day replaces that day's archive. Older ones are never removed.
# Change: the volume "backups". To store the archives off the nodes, use an nfs volume or a ReadWriteMany claim.
#
#   clusterjob run -f examples/back-up-logs.yaml --rm
apiVersion: cluster-batch.beer1.com/v1alpha
kind: ClusterJob
metadata:
  name: back-up-logs
spec:
  strategy:
    type: all
    maxParallel: 25%
  jobTemplate:
    spec:
      backoffLimit: 1 # A log that is rotated while it is read fails the first try.
      activeDeadlineSeconds: 1800
      template:
        spec:
          os: { name: linux }
          automountServiceAccountToken: false
          tolerations: [{ operator: Exists }]
          containers:
            - name: back-up
              image: busybox:1.36
              command:
                - sh
                - -euc
                - |
                  umask 077
                  name=$NODE_NAME-$(date -u +%F).tar.gz
                  draft=$(mktemp "/backups/.$name.XXXXXX")
                  trap 'rm -f "$draft"' EXIT
                  cd /node
                  for path in log/*; do
                    case $path in log/pods | log/containers) ;; *) set -- "$@" "$path" ;; esac
                  done
                  [ $# -gt 0 ] || { echo "only pod logs here, nothing saved" | tee /dev/termination-log; exit 0; }
                  # A shell runs its traps during `wait`, but not while a command runs in the foreground.
                  trap 'exit 143' TERM
                  tar -czf "$draft" "$@" & wait $!
                  gzip -t "$draft" & wait $!
                  sync "$draft"
                  mv "$draft" "/backups/$name"
                  echo "saved $name, $(stat -c %s "/backups/$name") bytes" | tee /dev/termination-log
              terminationMessagePolicy: FallbackToLogsOnError
              securityContext:
                runAsUser: 0
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                seccompProfile: { type: RuntimeDefault }
                capabilities:
                  drop: [ALL]
                  add: [DAC_OVERRIDE] # To read the logs of other users.
              volumeMounts:
                - { name: logs, mountPath: /node/log, readOnly: true }
                - { name: backups, mountPath: /backups }
          volumes:
            - name: logs
              hostPath: { path: /var/log, type: Directory }
            - name: backups
              hostPath: { path: /var/backups/node-logs, type: DirectoryOrCreate }
