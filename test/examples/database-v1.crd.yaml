# The Database CRD as it was released, with one version. Do not update it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: databases.myapp.example.com
  labels:
    app.kubernetes.io/name: database
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: myapp.example.com
  scope: Namespaced
  names:
    kind: Database
    listKind: DatabaseList
    plural: databases
    singular: database
    shortNames:
      - db
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Engine
          type: string
          jsonPath: .spec.engine
        - name: Replicas
          type: integer
          jsonPath: .spec.replicas
        - name: Ready
          type: integer
          jsonPath: .status.readyReplicas
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              required:
                - engine
                - replicas
              properties:
                engine:
                  type: string
                  enum:
                    - postgresql
                    - mysql
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: engine cannot change; create another Database
                replicas:
                  type: integer
                  minimum: 1
                  maximum: 10
                  format: int64
                  description: The number of pods, with the primary.
                image:
                  type: string
                  minLength: 1
                  description: "Default: the engine's official image."
                storage:
                  type: string
                  pattern: ^[1-9][0-9]{0,5}(Mi|Gi|Ti)$
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: storage cannot change; resize the volume claims themselves
                  default: 1Gi
                  description: The size of each pod's volume.
            status:
              type: object
              required:
                - phase
                - readyReplicas
                - conditions
              properties:
                phase:
                  type: string
                  enum:
                    - Pending
                    - Running
                readyReplicas:
                  type: integer
                  format: int64
                conditions:
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                        maxLength: 316
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                        minLength: 1
                        maxLength: 1024
                      message:
                        type: string
                        maxLength: 32768
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                        minimum: 0
                        format: int64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z][-a-z0-9]{0,51}$')
              message: the name must start with a letter, and have no dots and at most 52 characters
