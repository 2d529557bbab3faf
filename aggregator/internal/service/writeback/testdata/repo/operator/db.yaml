apiVersion: example.com/v1
kind: Database
metadata:
  name: db
  namespace: shop
spec:
  # snug: workload=db-primary,container=db,key=spec.primary.resources
  primary:
    resources:
      requests:
        cpu: 2
