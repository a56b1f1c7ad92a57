# Posts to a chat when the run completes, fails or awaits approval. The body is JSON, with the sentence under `text`.
# Change: events and the task. Or copy hooks into a run of your own.
#
# busybox's wget does not check a server's certificate, so whoever can intercept an https request can read the secret
# URL. For a chat outside your own network, take an image that has curl and CA certificates, and replace the wget with:
#   curl -fsS -m 30 -H 'Content-Type: application/json' --data-raw "$CLUSTERJOB_JSON" "$URL"
#
#   kubectl create secret generic chat-webhook --from-literal=url=https://chat.example.com/hooks/TOKEN
#   clusterjob run -f examples/chat-message.yaml --rm
apiVersion: cluster-batch.beer1.com/v1alpha
kind: ClusterJob
metadata:
  name: chat-message
spec:
  strategy:
    type: batch
    batch: { size: 1 }
  hooks:
    - name: chat
      events: [Completed, Failed, AwaitingApproval]
      pod:
        image: busybox:1.36
        env:
          - name: URL
            valueFrom:
              secretKeyRef: { name: chat-webhook, key: url }
        command:
          - sh
          - -euc
          - |
            # The JSON holds text from nodes. Keep it in a quoted variable, so that the shell never interprets it.
            timeout 30 wget -qO- --header 'Content-Type: application/json' --post-data "$CLUSTERJOB_JSON" "$URL"
            echo posted
  jobTemplate:
    spec:
      template:
        spec:
          os: { name: linux }
          automountServiceAccountToken: false
          containers:
            - name: task
              image: busybox:1.36
              command: [sh, -c, 'echo "ran on $NODE_NAME" | tee /dev/termination-log']
