resources:
- api.yaml
- worker.yaml
