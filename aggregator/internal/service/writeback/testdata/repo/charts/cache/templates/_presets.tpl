{{- define "cache.preset" -}}
{{- $nano := dict "requests" (dict "cpu" "100m" "memory" "128Mi") }}
{{- $small := dict "requests" (dict "cpu" "500m" "memory" "512Mi" "ephemeral-storage" "50Mi") "limits" (dict "cpu" "750m" "memory" "768Mi") }}
{{- get (dict "nano" $nano "small" $small) . | toYaml }}
{{- end }}
