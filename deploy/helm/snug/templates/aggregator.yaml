{{- $aggregator := list . "aggregator" }}
{{- $embedded := include "snug.embedded" . }}
{{- $secret := include "snug.secretName" $aggregator }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "snug.metadata" (list . "snug-aggregator") | nindent 2 }}
spec:
  replicas: {{ .Values.aggregator.replicas }}
  selector:
    matchLabels: {{- include "snug.selector" $aggregator | nindent 6 }}
  strategy:
    {{- if $embedded }}
    type: Recreate # one server at a time may use the volume
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata: {{- include "snug.podMetadata" $aggregator | nindent 6 }}
    spec:
      {{- include "snug.podSpec" $aggregator | nindent 6 }}
      {{- if .Values.aggregator.affinity }}
      affinity: {{- toYaml .Values.aggregator.affinity | nindent 8 }}
      {{- else if not $embedded }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "snug.selector" $aggregator | nindent 20 }}
      {{- end }}
      terminationGracePeriodSeconds: 60 # for a last checkpoint
      securityContext: {{- include "snug.podSecurityContext" . | nindent 8 }}
      containers:
        - {{ include "snug.container" $aggregator | indent 10 | trim }}
          args:
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.podGroups }}
            - --pod-group={{ .name }}={{ join "," .keys }}
            {{- end }}
            - --policy-configmap={{ .Values.configMapName }}
            - --crane-annotation={{ .Values.crane.annotation }}
            - --crane-objects={{ .Values.crane.objects }}
            - --resize={{ .Values.resize.enabled }}
            {{- if .Values.webhook.enabled }}
            - --webhook
            {{- end }}
            {{- if .Values.dashboard.enabled }}
            - --dashboard-api-listen=:9443
            {{- end }}
            - --max-disk={{ .Values.aggregator.maxDisk }}
            {{- if .Values.workloadMetrics.enabled }}
            - --workload-metrics
            - --workload-metrics-max-containers={{ int .Values.workloadMetrics.maxContainers }}
            - --workload-metrics-labels={{ join "," .Values.workloadMetrics.labels }}
            {{- end }}
            {{- if $embedded }}
            - --data-dir=/var/lib/snug
            - --nats-listen=:4222
            - --agent-service-account=snug-agent
            - --nats-ca-configmap=snug-ca
            {{- else }}
            - --leader-elect
            - --nats-stream-replicas={{ .Values.nats.streamReplicas }}
            {{- include "snug.outsideArgs" . | trim | nindent 12 }}
            {{- end }}
            {{- range .Values.aggregator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- with include "snug.env" $aggregator | trim }}{{ nindent 12 . }}{{ end }}
            - name: POD_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          ports:
            - {name: metrics, containerPort: 9090}
            {{- if .Values.dashboard.enabled }}
            - {name: dashboard-api, containerPort: 9443}
            {{- end }}
            {{- if $embedded }}
            - {name: nats, containerPort: 4222}
            {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $embedded }}
            - {name: data, mountPath: /var/lib/snug}
            {{- else if $secret }}
            - {name: nats, mountPath: /etc/snug/nats, readOnly: true}
            {{- end }}
      volumes:
      {{- if $embedded }}
        - name: data
          {{- if .Values.persistence.enabled }}
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default "snug-data" | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
      {{- else if $secret }}
        - name: nats
          secret: {secretName: {{ quote $secret }}}
      {{- end }}
        - {name: tmp, emptyDir: {}} # for a copy of past days, which each start makes again
{{- if gt (int .Values.aggregator.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "snug.metadata" (list . "snug-aggregator") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "snug.selector" $aggregator | nindent 6 }}
{{- end }}
