# A day's waiting in a few minutes, and loads small enough for emulated nodes.
config:
  warm-up: 3m
  period: 30s
  cpu-min: 5m
  mem-min: 8Mi
agent:
  window: 20s
resize:
  enabled: true
