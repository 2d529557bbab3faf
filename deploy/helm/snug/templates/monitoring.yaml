{{- range $name := list "prometheusRule" "grafanaDashboard" }}
  {{- if and (get $.Values $name).enabled (not $.Values.workloadMetrics.enabled) }}
    {{- fail (printf "%s.enabled needs workloadMetrics.enabled=true" $name) }}
  {{- end }}
{{- end }}
{{- if and .Values.serviceMonitor.enabled .Values.podMonitor.enabled }}
  {{- fail "serviceMonitor and podMonitor scrape the same pods, which would double every sum: enable one of them" }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: snug-metrics
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "snug.selector" (list . "metrics") | fromYaml) (include "snug.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: snug
    app.kubernetes.io/instance: {{ quote .Release.Name }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics, appProtocol: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: snug
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "snug.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "snug.selector" (list . "metrics") | nindent 6 }}
  podTargetLabels: [app.kubernetes.io/component]
  endpoints:
    # Without honorLabels, snug's own namespace and container would take the place of each workload's.
    - {port: metrics, interval: {{ quote .Values.serviceMonitor.interval }}, honorLabels: true}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: snug
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "snug.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  {{- $group := .Files.Get "files/alerts.yaml" | fromYaml | dig "groups" list | first }}
  {{- $rules := list }}
  {{- range $group.rules }}
    {{- if not (has .alert $.Values.prometheusRule.disabled) }}{{ $rules = append $rules . }}{{ end }}
  {{- end }}
  groups: {{- list (set $group "rules" $rules) | toYaml | nindent 4 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: snug-grafana-dashboard
  namespace: {{ .Values.grafanaDashboard.namespace | default .Release.Namespace | quote }}
  labels: {{- merge (include "snug.labels" . | fromYaml) .Values.grafanaDashboard.labels | toYaml | nindent 4 }}
data:
  snug.json: {{ .Files.Get "files/grafana-dashboard.json" | quote }}
{{- end }}
