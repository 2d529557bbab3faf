{{- if .Values.webhook.enabled }}
{{- $webhook := list . "webhook" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "snug.metadata" (list . "snug-webhook") | nindent 2 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  selector:
    matchLabels: {{- include "snug.selector" $webhook | nindent 6 }}
  template:
    metadata: {{- include "snug.podMetadata" $webhook | nindent 6 }}
    spec:
      {{- include "snug.podSpec" $webhook | nindent 6 }}
      hostNetwork: {{ .Values.webhook.hostNetwork }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "snug.selector" $webhook | nindent 14 }}
      securityContext: {{- include "snug.podSecurityContext" . | nindent 8 }}
      containers:
        - {{ include "snug.container" $webhook | indent 10 | trim }}
          args:
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.podGroups }}
            - --pod-group={{ .name }}={{ join "," .keys }}
            {{- end }}
            - --policy-configmap={{ .Values.configMapName }}
            - --crane-objects={{ .Values.crane.objects }}
            - --resize={{ .Values.resize.enabled }}
            - --namespace={{ .Release.Namespace }}
            - --webhook-listen=:{{ .Values.webhook.port }}
            - --listen=:{{ .Values.webhook.metricsPort }}
            {{- range .Values.webhook.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.webhook.metricsPort }}}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "snug.metadata" (list . "snug-webhook") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "snug.selector" $webhook | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "snug.metadata" (list . "snug-webhook") | nindent 2 }}
spec:
  selector: {{- include "snug.selector" $webhook | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: snug-webhook-{{ .Release.Namespace }}
  labels: {{- include "snug.labels" . | nindent 4 }}
  annotations:
    admissions.enforcer/disabled: "true" # or AKS edits the namespaceSelector, which GitOps tools see as drift
webhooks:
  - name: pods.snug.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun # Events
    failurePolicy: Ignore
    timeoutSeconds: 2
    reinvocationPolicy: IfNeeded # for sidecars that a later webhook injects
    clientConfig: # the replicas add the caBundle
      service: {name: snug-webhook, namespace: {{ quote .Release.Namespace }}}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    {{- /* A selector has one owner, so an upgrade would conflict with a platform that has added to it. */}}
    {{- $live := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" (print "snug-webhook-" .Release.Namespace) }}
    {{- $own := fromYaml "matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]" }}
    namespaceSelector: {{ and $live $live.webhooks (first $live.webhooks).namespaceSelector | default $own | toJson }}
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [snug]}]
{{- end }}
