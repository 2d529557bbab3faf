replicaCount: 3
resources:
  requests:
    cpu: 1 # measured in spring
    memory: 1Gi
  limits:
    memory: 2Gi
