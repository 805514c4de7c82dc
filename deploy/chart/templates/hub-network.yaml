{{- if and .Values.hub.enabled .Values.hub.networkPolicy.enabled }}
{{- $policy := .Values.hub.networkPolicy }}
{{- if not (or .Values.sidecar.namespaces $policy.from) }}
{{- fail "no pod could reach the hub; set sidecar.namespaces or hub.networkPolicy.from" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "keyberg.hubMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "keyberg.hubLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7443}]
      from:
        {{- with .Values.sidecar.namespaces }}
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
        {{- range $policy.from }}
        - {{ toJson . }}
        {{- end }}
    - ports: [{port: 9464}]
      {{- with $policy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
