{{- if and .Values.sidecar.namespaces .Values.sidecar.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: "{{ .Release.Name }}-sidecar"
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (include "keyberg.labels" . | fromYaml) (.Values.sidecar.podMonitor.labels | default dict) | toJson }}
spec:
  namespaceSelector:
    matchNames: {{ toJson .Values.sidecar.namespaces }}
  selector:
    matchLabels:
      keyberg-sidecar: {{ .Release.Name | quote }}
  podMetricsEndpoints:
    - port: keyberg-metrics
      relabelings:
        - {action: replace, targetLabel: job, replacement: keyberg-sidecar}
{{- end }}
