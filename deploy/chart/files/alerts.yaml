groups:
  - name: clusterjob
    rules:
      - alert: ClusterJobFailed
        expr: max by (namespace, name) (clusterjob_run_failed) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} failed. Run: clusterjob status {{ $labels.name }} -n {{ $labels.namespace }}"
      - alert: ClusterJobStuck
        expr: time() - max by (namespace, name) (clusterjob_run_last_progress_timestamp_seconds) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} has made no progress for an hour. Run: clusterjob status {{ $labels.name }} -n {{ $labels.namespace }}"
      - alert: NodeSetupNodeStranded
        # One alert for each node that is named. If none is, one for the NodeSetup.
        expr: |
          max by (namespace, name, node) (clusterjob_setup_stranded_node_info)
          or on (namespace, name) max by (namespace, name) (clusterjob_setup_stranded_nodes) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.node "A node" }} failed its set-up and keeps its startup taint. Run: clusterjob status nsu/{{ $labels.name }} -n {{ $labels.namespace }}'
      - alert: NodeSetupStalled
        expr: max by (namespace, name) (clusterjob_setup_stalled) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} needs a retry or a corrected task. Run: clusterjob status nsu/{{ $labels.name }} -n {{ $labels.namespace }}"
      - alert: ClusterJobNoLeader
        expr: absent(clusterjob_leader == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No ClusterJob controller is leading, so no run makes progress. Check its pods and their logs.
