{{/* Names in the namespace are fixed, like the Lease's, so a namespace holds one release. */}}

{{- define "snug.labels" -}}
{{- $ours := dict
  "app.kubernetes.io/name" "snug"
  "app.kubernetes.io/instance" .Release.Name
  "app.kubernetes.io/version" (.Chart.AppVersion | replace "+" "_")
  "app.kubernetes.io/managed-by" .Release.Service -}}
{{ toYaml (merge $ours .Values.extraLabels) }}
{{- end }}

{{/* Takes (list $ NAME). */}}
{{- define "snug.metadata" -}}
{{- $ := first . -}}
name: {{ last . | quote }}
namespace: {{ $.Release.Namespace | quote }}
labels: {{- include "snug.labels" $ | nindent 2 }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "snug.selector" -}}
app.kubernetes.io/name: snug
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "snug.podMetadata" -}}
{{- $ := first . -}}
{{- $values := get $.Values (last .) -}}
labels: {{- merge (include "snug.selector" . | fromYaml) (include "snug.labels" $ | fromYaml) $values.podLabels | toYaml | nindent 2 }}
{{- $own := ternary (dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "tmp") dict (eq (last .) "aggregator") }}
{{- with merge dict ($values.podAnnotations | default dict) $own }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The chart's own class. Takes (list $ COMPONENT). */}}
{{- define "snug.priorityClass" -}}
snug-non-preempting-{{ last . }}-{{ (first .).Release.Namespace }}
{{- end }}

{{/* The part of a pod's spec that both programs share. Takes (list $ COMPONENT). */}}
{{- define "snug.podSpec" -}}
{{- $ := first . -}}
{{- $values := get $.Values (last .) -}}
serviceAccountName: snug-{{ last . }}
enableServiceLinks: false
nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") $values.nodeSelector | toYaml | nindent 2 }}
{{- with $values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.priorityClassName | default (and $.Values.agent.createPriorityClass (include "snug.priorityClass" .)) }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The part of a container that both programs share. Takes (list $ COMPONENT). */}}
{{- define "snug.container" -}}
{{- $ := first . -}}
{{- $image := $.Values.image -}}
name: {{ last . }}
{{- if $image.digest }}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" $image.repository (include "snug.text" ($image.tag | default $.Chart.AppVersion)) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
command: [/bin/snug-{{ if has (last .) (list "webhook" "dashboard") }}aggregator, {{ end }}{{ last . }}]
terminationMessagePolicy: FallbackToLogsOnError
resources: {{- include "snug.resources" . | nindent 2 }}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 120
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 30
  timeoutSeconds: 10
  failureThreshold: 5
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 10
  timeoutSeconds: 10
{{- end }}

{{/* Takes (list $ COMPONENT). docs/install.md explains the formula. */}}
{{- define "snug.resources" -}}
{{- $values := get (first .).Values (last .) -}}
{{- $resources := $values.resources | default dict | deepCopy -}}
{{- with $nodes := int $values.sizeForNodes -}}
  {{- $mebibytes := add 100 (div $nodes 8) -}}
  {{- $resources = mergeOverwrite $resources (dict
    "requests" (dict "cpu" (printf "%dm" (max 50 (div $nodes 20))) "memory" (printf "%dMi" (max 192 (div (mul $mebibytes 5) 4))))
    "limits" (dict "memory" (printf "%dMi" (max 1024 (mul $mebibytes 2))))) -}}
{{- end -}}
{{ toYaml $resources }}
{{- end }}

{{/* A value as it was written. Helm would print 2000000 as 2e+06. */}}
{{- define "snug.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/* A size such as 4Gi, in Mi. */}}
{{- define "snug.mebibytes" -}}
{{ mul (regexFind "^[0-9]+" . | atoi) (get (dict "Mi" 1 "Gi" 1024 "Ti" 1048576) (regexFind "[MGT]i$" .)) }}
{{- end }}

{{/* Not empty if NATS runs inside the aggregator. */}}
{{- define "snug.embedded" -}}
{{ if not (or .Values.nats.url .Values.nats.secret.urlKey) }}true{{ end }}
{{- end }}

{{- define "snug.outsideArgs" -}}
{{- with .Values.nats }}
{{- if not .secret.urlKey }}
- {{ printf "--nats-url=%s" .url | quote }}
{{- end }}
{{- range $file, $key := dict "creds" .secret.credsKey "ca" .secret.caKey "cert" .secret.certKey "key" .secret.privateKeyKey }}
{{- with $key }}
- {{ printf "--nats-%s=/etc/snug/nats/%s" $file . | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "snug.secretName" -}}
{{- $secret := (first .).Values.nats.secret -}}
{{ eq (last .) "agent" | ternary $secret.agentName "" | default $secret.name }}
{{- end }}

{{/* The variables after a program's own. Takes (list $ COMPONENT). */}}
{{- define "snug.env" -}}
{{- $ := first . -}}
{{- if $.Values.nats.secret.urlKey }}
- name: SNUG_NATS_URL
  valueFrom:
    secretKeyRef: {name: {{ include "snug.secretName" . | quote }}, key: {{ quote $.Values.nats.secret.urlKey }}}
{{- end }}
{{- with (get $.Values (last .)).extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Binds the ClusterRole or Role of a component to its ServiceAccount. Takes (list $ KIND COMPONENT). */}}
{{- define "snug.binding" -}}
{{- $ := first . -}}
{{- $kind := index . 1 -}}
{{- $name := print "snug-" (last .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
{{- if eq $kind "Role" }}
  {{- include "snug.metadata" (list $ $name) | nindent 2 }}
{{- else }}
  {{- $name = print $name "-" $.Release.Namespace }}
  name: {{ $name }}
  labels: {{- include "snug.labels" $ | nindent 4 }}
{{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: snug-{{ last . }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
