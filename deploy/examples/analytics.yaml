# A team's own policy for its batch Deployments, which can bear more CPU contention.
apiVersion: analysis.crane.io/v1alpha1
kind: Analytics
metadata:
  name: batch
spec:
  type: Resource
  resourceSelectors:
    - apiVersion: apps/v1
      kind: Deployment
      labelSelector:
        matchLabels: {tier: batch}
  config:
    cpu-risk: "0.1"
    cpu-min: 20m
