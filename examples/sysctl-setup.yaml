# Keeps net.core.somaxconn at 8192 on every node: on those that join later too, and again after each boot.
# It writes no file, so it also suits nodes whose /etc is read-only. After a boot, pods may start before it has run.
# Change: KEY and VALUE. For a key outside net.*, mount /proc/sys at /node/sys in place of /proc/sys/net.
# Do not do that in the sandbox: most such keys are kernel-wide, and sandbox nodes share your machine's kernel.
#
#   kubectl apply -f examples/sysctl-setup.yaml
#   kubectl wait --for=condition=Ready nsu/sysctl --timeout=5m
apiVersion: cluster-batch.beer1.com/v1alpha
kind: NodeSetup
metadata:
  name: sysctl
spec:
  # startupTaint: example.com/not-set-up # If nodes register with this taint, workloads wait for the setting.
  rerunOnBoot: true
  clusterJobTemplate:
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
                    - { name: KEY, value: net.core.somaxconn }
                    - { name: VALUE, value: "8192" }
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
              volumes:
                - name: sysctls
                  hostPath: { path: /proc/sys/net, type: Directory }
