# Prints a greeting on every node, two nodes at a time. `clusterjob demo` runs this file.
apiVersion: cluster-batch.beer1.com/v1alpha
kind: ClusterJob
metadata:
  name: hello
spec:
  strategy:
    type: batch
    batch:
      size: 2
      order: alphabetical
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          os: { name: linux }
          containers:
            - name: hello
              image: busybox:1.36
              command:
                - sh
                - -c
                - echo "Hello from $NODE_NAME, whose /etc/hostname says $(cat /node/hostname)"
              volumeMounts:
                - name: hostname
                  mountPath: /node/hostname
                  readOnly: true
          volumes:
            - name: hostname
              hostPath:
                path: /etc/hostname
                type: File
