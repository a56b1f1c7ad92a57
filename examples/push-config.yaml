# Writes /etc/example-agent/agent.conf on one node, then zone by zone, and stops at the first failure.
# The file is replaced atomically, so readers never see it half-written. If it is up to date, it is left alone.
# Change: FILE, MODE, CONTENT and the path of the volume "folder". For secret content, use a secretKeyRef.
# To cover nodes that join later, use config-file-setup.yaml.
#
#   clusterjob plan -f examples/push-config.yaml
#   clusterjob run -f examples/push-config.yaml --rm
apiVersion: cluster-batch.beer1.com/v1alpha
kind: ClusterJob
metadata:
  name: push-config
spec:
  strategy:
    type: perNodeGroup
    perNodeGroup: { groupLabel: topology.kubernetes.io/zone }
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
          containers:
            - name: push
              image: busybox:1.36
              env:
                - { name: FILE, value: agent.conf }
                - { name: MODE, value: "644" }
                - name: CONTENT # Kubernetes expands $(VARIABLE) here, and turns $$ into $.
                  value: |
                    log_level = info
                    interval = 30s
              command:
                - sh
                - -euc
                - |
                  cd /folder
                  # A rename is atomic only within one file system, so the draft goes beside the file.
                  draft=$(mktemp ".$FILE.XXXXXX")
                  trap 'rm -f "$draft"' EXIT
                  printf %s "$CONTENT" > "$draft"
                  chmod "$MODE" "$draft"
                  if cmp -s "$draft" "$FILE" && [ "$(stat -c %a "$draft")" = "$(stat -c %a "$FILE")" ]; then
                    outcome=unchanged
                  else
                    sync "$draft"
                    mv -T "$draft" "$FILE"
                    outcome=written
                  fi
                  echo "$FILE $outcome" | tee /dev/termination-log
              terminationMessagePolicy: FallbackToLogsOnError
              securityContext:
                runAsUser: 0
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                seccompProfile: { type: RuntimeDefault }
                capabilities: { drop: [ALL] } # Add DAC_OVERRIDE if root does not own the folder.
              volumeMounts:
                - { name: folder, mountPath: /folder }
          volumes:
            - name: folder
              hostPath: { path: /etc/example-agent, type: DirectoryOrCreate }
