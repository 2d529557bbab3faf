apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
      - name: app
        image: example.com/worker
        resources:
          requests: {cpu: 500m, memory: 512Mi}
      - name: proxy
        image: example.com/proxy
