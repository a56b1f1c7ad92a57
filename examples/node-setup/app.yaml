# A workload that needs the file that prepare-node.yaml writes, and prints it.
# It does not tolerate the startup taint, so it waits for a node that is set up.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 1
  selector:
    matchLabels: { app: app }
  template:
    metadata:
      labels: { app: app }
    spec:
      os: { name: linux }
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: busybox:1.36
          command: [tail, -f, /setup.log]
          securityContext:
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: file, mountPath: /setup.log, readOnly: true }
      volumes:
        - name: file
          hostPath: { path: /var/lib/example-app/setup.log, type: File }
