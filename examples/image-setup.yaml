# Pulls an image onto every node, and onto each new node as it joins, by starting a container from it.
# The kubelet may remove an unused image again when its disk fills.
# Change: the image. If it has no shell, use one of its commands that exits 0, such as [/app, --version].
# For a private registry, add imagePullSecrets.
#
#   kubectl apply -f examples/image-setup.yaml
#   kubectl wait --for=condition=Ready nsu/image --timeout=5m
apiVersion: cluster-batch.beer1.com/v1alpha
kind: NodeSetup
metadata:
  name: image
spec:
  newNodes:
    maxParallel: 10 # Spares the registry when many nodes join at once.
  clusterJobTemplate:
    spec:
      strategy:
        type: all
        canaryNodes: 1 # A misspelt image fails on one node, not on all.
        maxParallel: 10
      startTimeoutSeconds: 900 # The time that each node has for the pull.
      jobTemplate:
        spec:
          backoffLimit: 0
          activeDeadlineSeconds: 1200
          template:
            spec:
              os: { name: linux }
              automountServiceAccountToken: false
              containers:
                - name: pull
                  image: busybox:1.36
                  imagePullPolicy: IfNotPresent # For a tag that moves, use Always, and change spec.rerun to pull again.
                  command: [sh, -c, echo "image present" > /dev/termination-log]
                  terminationMessagePolicy: FallbackToLogsOnError
                  securityContext:
                    runAsNonRoot: true
                    runAsUser: 65534
                    allowPrivilegeEscalation: false
                    readOnlyRootFilesystem: true
                    seccompProfile: { type: RuntimeDefault }
                    capabilities: { drop: [ALL] }
