# Puts /etc/example-proxy/proxy.conf on every node, also on those that join later. The file is replaced atomically.
# An edit goes to one node, then zone by zone. The content is in the template, so until that rollout has ended, new
# nodes still get the old content.
# Change: FILE, MODE, CONTENT and the path of the volume "folder".
#
#   kubectl apply -f examples/config-file-setup.yaml
#   kubectl wait --for=condition=Ready nsu/config-file --timeout=5m
apiVersion: cluster-batch.beer1.com/v1alpha
kind: NodeSetup
metadata:
  name: config-file
spec:
  # startupTaint: example.com/not-set-up # If nodes register with this taint, workloads wait for the file.
  clusterJobTemplate:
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
                    - { name: FILE, value: proxy.conf }
                    - { name: MODE, value: "644" }
                    - name: CONTENT # Kubernetes expands $(VARIABLE) here, and turns $$ into $.
                      value: |
                        upstream = mirror.example.com
                        timeout = 30s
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
                  hostPath: { path: /etc/example-proxy, type: DirectoryOrCreate }
