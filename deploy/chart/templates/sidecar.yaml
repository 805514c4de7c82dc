{{- range $namespace := .Values.sidecar.namespaces }}
{{- $image := $.Values.sidecar.image | default (printf "%s-java:%s" $.Values.image.repository $.Values.image.tag) }}
{{- $sidecar := dict "root" $ "role" "sidecar" "namespace" $namespace "image" $image "config" (include "keyberg.sidecarConfig" $) }}
{{- $driver := include "keyberg.sparkPod" (set $sidecar "sparkRole" "driver") }}
{{- $executor := include "keyberg.sparkPod" (set $sidecar "sparkRole" "executor") }}
---
{{ include "keyberg.configMap" $sidecar }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "{{ $.Release.Name }}-spark"
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "keyberg.labels" $ | nindent 4 }}
data:
  driver.yaml: |
    apiVersion: v1
    kind: Pod
    {{- $driver | nindent 4 }}
  executor.yaml: |
    apiVersion: v1
    kind: Pod
    {{- $executor | nindent 4 }}
  sparkapplication-patch.yaml: |
    spec:
      driver:
        template:
          {{- $driver | nindent 10 }}
      executor:
        template:
          {{- $executor | nindent 10 }}
{{- if $.Values.hub.enabled }}
{{- if not (contains "BEGIN CERTIFICATE" $.Values.sidecar.hubCA) }}
{{- fail "sidecar.hubCA must hold the CA of the hub's certificate, in PEM; add --set-file sidecar.hubCA=ca.crt" }}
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
