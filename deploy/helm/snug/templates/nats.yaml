{{- if include "snug.embedded" . }}
apiVersion: v1
kind: Service
metadata: {{- include "snug.metadata" (list . "snug-nats") | nindent 2 }}
spec:
  selector: {{- include "snug.selector" (list . "aggregator") | nindent 4 }}
  # The log takes reports while the aggregator is still loading its history.
  publishNotReadyAddresses: true
  ports:
    # The name keeps a service mesh from waiting for the client to speak first.
    - {name: tcp-nats, port: 4222, targetPort: nats, appProtocol: tcp}
---
# The aggregator puts its CA's certificate here, for the agents.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "snug.metadata" (list . "snug-ca") | nindent 2 }}
{{- if and .Values.persistence.enabled (not .Values.persistence.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "snug.metadata" (list . "snug-data") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.persistence.size }}}
{{- end }}
{{- end }}
