{{- if .Values.networkPolicy.enabled }}
{{- range $component := list "agent" "aggregator" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "snug.metadata" (list $ (print "snug-" $component)) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "snug.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9090, protocol: TCP}]
      {{- with $.Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if and (eq $component "aggregator") (include "snug.embedded" $) }}
    - ports: [{port: 4222, protocol: TCP}]
      from:
        - podSelector:
            matchLabels: {{- include "snug.selector" (list $ "agent") | nindent 14 }}
    {{- end }}
{{- end }}
{{- end }}
