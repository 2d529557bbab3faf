{{- /* docs/security.md gives the reason for each rule. */ -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "snug.metadata" (list . "snug-agent") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snug-agent-{{ .Release.Namespace }}
  labels: {{- include "snug.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- if include "snug.openShift" . }}
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [snug-agent-{{ .Release.Namespace }}], verbs: [use]}
  {{- end }}
---
{{ include "snug.binding" (list . "ClusterRole" "agent") }}
{{- if include "snug.embedded" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "snug.metadata" (list . "snug-agent") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [snug-ca], verbs: [get]}
---
{{ include "snug.binding" (list . "Role" "agent") }}
{{- end }}
