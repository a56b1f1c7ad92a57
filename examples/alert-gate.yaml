# Runs a task one node at a time, and goes on only while Prometheus says that no critical alert fires.
# An error, or any answer that the probe does not expect, holds the rollout too.
# Change: PROMETHEUS, QUERY and the task. Or copy healthChecks into a run of your own.
# Try QUERY in Prometheus first: one with a misspelt label finds nothing, and so never holds the rollout.
#
#   clusterjob run -f examples/alert-gate.yaml --rm
apiVersion: cluster-batch.beer1.com/v1alpha
kind: ClusterJob
metadata:
  name: alert-gate
spec:
  strategy:
    type: batch
    batch: { size: 1 }
  healthChecks:
    - name: alerts
      holdSeconds: 120 # Longer than an alert takes to fire: its `for`, plus the scrape and evaluation intervals.
      timeoutSeconds: 1800
      probe:
        image: busybox:1.36
        env:
          - { name: PROMETHEUS, value: "http://prometheus-operated.monitoring:9090" }
          - { name: QUERY, value: 'ALERTS{alertstate="firing",severity="critical"}' }
        command:
          - sh
          - -euc
          - |
            # Percent-encodes every byte of the query.
            query=$(printf %s "$QUERY" | od -An -v -tx1 | tr -d '\n' | tr ' ' %)
            answer=$(timeout 20 wget -qO- "$PROMETHEUS/api/v1/query?query=$query") || { echo "cannot ask Prometheus"; exit 2; }
            vector='{"status":"success","data":{"resultType":"vector","result":'
            case $answer in
              "$vector[]}}") echo "no alert fires" ;;
              "$vector[{"*) echo firing: $(echo "$answer" | grep -o '"alertname":"[^"]*' | cut -d '"' -f 4 | sort -u); exit 1 ;;
              *) printf 'unexpected answer: %.200s\n' "$answer"; exit 2 ;;
            esac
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
