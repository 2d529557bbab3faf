# Sends the shop's mail.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mail
spec:
  selector:
    matchLabels: {app: mail}
  template:
    metadata:
      labels: {app: mail}
    spec:
      initContainers:
      - name: migrate
        image: example.com/migrate
      containers:
      - name: app
        image: example.com/mail
        resources:
          requests:
            cpu: "1"   # plenty
            memory: '1Gi'
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: mail
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: mail}
  maxReplicas: 9
  metrics:
  - type: Resource
    resource:
      name: cpu
      target:
        type: Utilization
        averageUtilization: 50
