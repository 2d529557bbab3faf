# A cluster with the Prometheus operator and Argo Rollouts, where growing pods are raised before they are killed.
config:
  mode: rescue
  mem-max: 16Gi
resize:
  enabled: true
customControllers:
  - {apiGroup: argoproj.io, resource: rollouts}
agent:
  priorityClassName: system-node-critical
podMonitor:
  enabled: true
networkPolicy:
  enabled: true
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
