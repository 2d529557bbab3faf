# Crane's cluster-wide way to select workloads and set their policy. docs/annotations.md describes it.
apiVersion: analysis.crane.io/v1alpha1
kind: RecommendationRule
metadata:
  name: shop
spec:
  runInterval: 24h
  namespaceSelector:
    matchNames: [shop]
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment}
    - {apiVersion: apps/v1, kind: StatefulSet}
  recommenders:
    - name: Resource
      config: {cpu-risk: "0.05"}
