components:
  ingest:
    image: example.com/ingest
    resources:
      requests: {cpu: 500m, memory: 512Mi}
  store:
    image: example.com/store
    resources:
      requests: {cpu: 500m, memory: 512Mi}
  report:
    image: example.com/report

exporter:
  cpuRequest: 100m
  memoryMiB: 64
