apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: cart
  namespace: argocd
spec:
  destination: {namespace: shop, name: in-cluster}
  source:
    repoURL: https://git.example.com/shop
    path: charts/web
    helm:
      values: |
        # The cart is busy on Mondays.
        resources:
          requests:
            cpu: 750m
