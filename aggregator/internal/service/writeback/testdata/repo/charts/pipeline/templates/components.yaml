{{- range $name, $component := .Values.components }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
spec:
  selector:
    matchLabels: {app: {{ $name }} }
  template:
    metadata:
      labels: {app: {{ $name }} }
    spec:
      containers:
        - name: {{ $name }}
          image: {{ $component.image }}
          resources: {{ toJson $component.resources }}
        {{- if eq $name "store" }}
        - name: exporter
          image: example.com/exporter
          resources:
            requests:
              cpu: {{ $.Values.exporter.cpuRequest }}
              memory: {{ $.Values.exporter.memoryMiB }}Mi
        {{- end }}
{{- end }}
