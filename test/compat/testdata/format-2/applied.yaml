---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    snug.dev/previous: '{"version":1,"time":"2026-12-29T04:38:03.041Z","containers":{"app":{"before":{"limits":{"memory":"2Gi"},"requests":{"cpu":"1","memory":"1Gi"}},"after":{"limits":{"memory":"600Mi"},"requests":{"cpu":"250m","memory":"300Mi"}}}},"nodeSelector":{"pool":{"before":null,"after":"small"}}}'
    snug.dev/recommendation: '{"version": 1, "containers": [{"name": "app", "requests":
      {"cpu": "250m", "memory": "300Mi"}}]}'
  name: web
  namespace: undo
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: web
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - image: app
        imagePullPolicy: Always
        name: app
        resources:
          limits:
            memory: 600Mi
          requests:
            cpu: 250m
            memory: 300Mi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      nodeSelector:
        pool: small
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
