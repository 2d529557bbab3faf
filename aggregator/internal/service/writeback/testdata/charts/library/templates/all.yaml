{{ include "common.all" . }}
