{{- define "keyberg.networkPolicy" }}
{{- $policy := (get .root.Values .role).networkPolicy }}
{{- if $policy.enabled }}
{{- $peers := concat ($policy.from | default list) .peers }}
{{- if not (or .root.Values.sidecar.namespaces $peers) }}
{{- fail (printf "no pod could reach the %s; set sidecar.namespaces or %s.networkPolicy.from" .role .role) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "keyberg.serverMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "keyberg.serverLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .port }}}]
      from:
        {{- with .root.Values.sidecar.namespaces }}
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
        {{- range $peers }}
        - {{ toJson . }}
        {{- end }}
    - ports: [{port: 9464}]
      {{- with $policy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}

{{- define "keyberg.serviceMonitor" }}
{{- $monitor := (get .root.Values .role).serviceMonitor }}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: "{{ .root.Release.Name }}-{{ .role }}"
  namespace: {{ .namespace | quote }}
  labels: {{ merge (include "keyberg.labels" .root | fromYaml) ($monitor.labels | default dict) | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "keyberg.serverLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      relabelings:
        - {action: replace, targetLabel: job, replacement: keyberg-{{ .role }}}
{{- end }}
{{- end }}
