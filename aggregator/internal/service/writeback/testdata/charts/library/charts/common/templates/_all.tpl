{{/* Every map below controllers, containers and volumes must be whole, so a probe in the wrong one breaks the render. */}}
{{- define "common.all" -}}
{{- range $name, $controller := .Values.controllers }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}
  labels: {helm.sh/chart: {{ $.Chart.Name }}-{{ $.Chart.Version }} }
spec:
  selector: {matchLabels: {app: {{ $.Release.Name }} }}
  template:
    metadata: {labels: {app: {{ $.Release.Name }} }}
    spec:
      containers:
        {{- range $id, $container := required "a controller needs containers" $controller.containers }}
        - {{ include "common.container" (dict "id" $id "of" $container) }}
        {{- end }}
      volumes:
        {{- range $id, $volume := $.Values.volumes }}
        - {name: {{ $id }}, {{ required "a volume needs a type" $volume.type }}: {}}
        {{- end }}
{{- end }}
{{- end }}

{{- define "common.container" -}}
{{- $fields := dict "name" .id "image" (printf "%s:%s" (required "a container needs an image" .of.image.repository) .of.image.tag) }}
{{- toJson (merge $fields (pick .of "resources" "env")) }}
{{- end }}
