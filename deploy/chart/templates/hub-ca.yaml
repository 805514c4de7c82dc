{{- if .Values.hub.enabled }}
{{- $namespaces := .Values.sidecar.namespaces | default list }}
{{- if .Values.reader.enabled }}{{ $namespaces = append $namespaces .Release.Namespace | uniq }}{{ end }}
{{- range $namespace := $namespaces }}
{{- if not (contains "BEGIN CERTIFICATE" $.Values.sidecar.hubCA) }}
{{- fail "sidecar.hubCA must hold the CA of the hub's certificate, in PEM, for the sidecars and the reader; add --set-file sidecar.hubCA=ca.crt" }}
{{- else if contains "PRIVATE KEY" $.Values.sidecar.hubCA }}
{{- fail "sidecar.hubCA holds a private key, which every job could read; give the CA's certificate alone" }}
{{- end }}
---
# Unlike the config this changes in place, so that running jobs learn of a new CA.
apiVersion: v1
kind: ConfigMap
metadata:
  name: "{{ $.Release.Name }}-hub-ca"
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "keyberg.labels" $ | nindent 4 }}
data:
  ca.crt: {{ toJson $.Values.sidecar.hubCA }}
{{- end }}
{{- end }}
