# Leaves Crane's annotation, objects and ConfigMap to Crane. Advice appears in snug.dev/recommendation only.
# Install with --skip-crds, so that Crane's CRDs stay as they are.
crane:
  annotation: false
  objects: false
configMapName: snug-config
