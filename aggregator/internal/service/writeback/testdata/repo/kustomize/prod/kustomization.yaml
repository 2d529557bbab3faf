namespace: shop
namePrefix: prod-
resources:
- ../base
patches:
- path: api.yaml
