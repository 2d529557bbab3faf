primary:
  # none, nano or small. It is ignored once resources has anything.
  resourcesPreset: small
  resources: {}
