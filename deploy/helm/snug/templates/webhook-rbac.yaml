{{- /* docs/security.md gives the reason for each rule. */ -}}
{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "snug.metadata" (list . "snug-webhook") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snug-webhook-{{ .Release.Namespace }}
  labels: {{- include "snug.labels" . | nindent 4 }}
rules:
  # Workloads with their advice, and the links to them from a pod.
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
  {{- range .Values.customControllers }}
  - {apiGroups: [{{ quote .apiGroup }}], resources: [{{ quote .resource }}], verbs: [get, list, watch]}
  {{- end }}
  {{- if .Values.crane.objects }}
  - {apiGroups: [analysis.crane.io], resources: [analytics, recommendationrules, recommendations], verbs: [list, watch]}
  {{- end }}
  # Policy, and what could refuse a pod.
  - {apiGroups: [""], resources: [namespaces, nodes, limitranges, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [list, watch]}
  # The room on the node of a DaemonSet's pod, and whether the pods that it sized are still there.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # Its certificate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [snug-webhook-{{ .Release.Namespace }}]
    verbs: [get, update]
---
{{ include "snug.binding" (list . "ClusterRole" "webhook") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "snug.metadata" (list . "snug-webhook") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ quote .Values.configMapName }}, snug-pause], verbs: [get, list, watch]}
---
{{ include "snug.binding" (list . "Role" "webhook") }}
{{- end }}
