# Only the requests that a scenario counts, so that the log costs the API server little.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: ["system:serviceaccounts"]
    verbs: [get, list]
    resources:
      - { group: "", resources: [nodes] }
  - level: Metadata
    userGroups: ["system:serviceaccounts"]
    verbs: [update, patch]
    resources:
      - { group: cluster-batch.beer1.com, resources: [clusterjobs/status] }
