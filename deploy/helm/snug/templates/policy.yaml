apiVersion: v1
kind: ConfigMap
metadata: {{- include "snug.metadata" (list . .Values.configMapName) | nindent 2 }}
{{- with .Values.config }}
data:
  {{- range $key, $value := . }}
  {{ quote $key }}: {{ include "snug.text" $value | quote }}
  {{- end }}
{{- end }}
{{- if and .Values.crane.objects .Values.crane.defaultAnalytics }}
---
apiVersion: analysis.crane.io/v1alpha1
kind: Analytics
metadata: {{- include "snug.metadata" (list . "housekeeper-default") | nindent 2 }}
spec:
  type: Resource
  completionStrategy:
    completionStrategyType: Periodical
    periodSeconds: 43200 # config.period replaces it
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment}
    - {apiVersion: apps/v1, kind: StatefulSet}
    - {apiVersion: apps/v1, kind: DaemonSet}
    - {apiVersion: batch/v1, kind: CronJob}
    - {kind: "*"} # custom controllers and groups
{{- end }}
