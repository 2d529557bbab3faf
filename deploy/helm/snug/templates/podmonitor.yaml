{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: snug
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "snug.labels" . | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: snug
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  podTargetLabels: [app.kubernetes.io/component]
  podMetricsEndpoints:
    - {port: metrics, interval: {{ quote .Values.podMonitor.interval }}, honorLabels: true}
{{- end }}
