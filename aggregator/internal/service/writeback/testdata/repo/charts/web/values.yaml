replicaCount: 1
image:
  repository: example.com/web
  tag: "1"
podAnnotations: {}
podLabels: {}
securityContext: {}

resources: {}
  # For example:
  # limits:
  #   memory: 128Mi

autoscaling:
  enabled: false
  maxReplicas: 50
  targetCPUUtilizationPercentage: 50

nodeSelector: {}
