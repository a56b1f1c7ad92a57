# Adds a line to /var/lib/example-app/setup.log on every node: when it joins, and again after each boot.
# A node that registers with the startup taint takes no workloads until the task has succeeded there.
# Change: the script, the path of the volume "folder", and startupTaint. See docs/node-setup-tutorial.md.
apiVersion: cluster-batch.beer1.com/v1alpha
kind: NodeSetup
metadata:
  name: prepare-node
spec:
  startupTaint: example.com/not-set-up
  rerunOnBoot: true
  clusterJobTemplate:
    spec:
      # These two pace the rollout to nodes that are in use. New and restarted nodes do not wait for it.
      strategy: { type: batch, batch: { size: 25% }, canaryNodes: 1 }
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
                - name: prepare
                  image: busybox:1.36
                  command:
                    - sh
                    - -euc
                    - date "+set up at %T" >> /folder/setup.log
                  securityContext:
                    runAsUser: 0
                    allowPrivilegeEscalation: false
                    readOnlyRootFilesystem: true
                    seccompProfile: { type: RuntimeDefault }
                    capabilities: { drop: [ALL] }
                  volumeMounts:
                    - { name: folder, mountPath: /folder }
              volumes:
                - name: folder
                  hostPath: { path: /var/lib/example-app, type: DirectoryOrCreate }
