{{/* The daemons' configs: the user's, and what the pods need besides. toYaml alone writes them, so text stays text. */}}

{{- define "keyberg.hubConfig" -}}
{{- $config := deepCopy .Values.hub.config }}
{{- $tls := dict "cert_file" "/etc/keyberg/tls/tls.crt" "key_file" "/etc/keyberg/tls/tls.key" }}
{{- $listen := list (dict "address" ":7443" "tls" $tls) (dict "address" "unix:///run/keyberg/keyberg.sock") }}
{{- $_ := set $config "listen" (concat $listen ($config.listen | default list)) }}
{{- with dig "jwt" "k8s" nil $config }}
  {{- if .audience }}{{ fail "set hub.audience in place of hub.config.jwt.k8s.audience, so that the sidecars follow" }}{{ end }}
  {{- $_ := set . "audience" $.Values.hub.audience }}
{{- end }}
{{- /* Even one replica has a second beside it during an upgrade, and a pod's files end with it. */}}
{{- if and $config.catalog (not (dig "catalog" "unchecked" false $config)) (not (dig "catalog" "state" "postgres" nil $config)) }}
  {{- fail "the hub's replicas share what they know of tables; set hub.config.catalog.state.postgres.url" }}
{{- end }}
{{- /* For "kubectl exec POD -- /keyberg status", over the socket. */}}
{{- $admin := dict "users" (list "uid:65532") "actions" (list "admin") }}
{{- $_ = set $config.policy "rules" (append ($config.policy.rules | default list) $admin) }}
{{- if .Values.reader.enabled }}
  {{- $reader := printf "jwt:k8s:system:serviceaccount:%s:%s-reader" .Release.Namespace .Release.Name }}
  {{- $_ = set $config.policy "trusted_engines" (append ($config.policy.trusted_engines | default list) $reader) }}
  {{- /* It comes last, so that a rule of the user's can narrow it. A file's rules would come later still, so then the file decides. */}}
  {{- if not $config.policy.impersonation_file }}
    {{- $anyUser := dict "original_user" (regexQuoteMeta $reader) "new_user" ".*" }}
    {{- $_ = set $config.policy "impersonation" (append ($config.policy.impersonation | default list) $anyUser) }}
  {{- end }}
{{- end }}
{{- mergeOverwrite $config (dict "metrics" (dict "address" ":9464")) | toYaml }}
{{- end }}

{{- define "keyberg.sidecarConfig" -}}
{{- $config := deepCopy (.Values.sidecar.config | default dict) }}
{{- /* Only containers that mount the volume reach the socket. A group would need fsGroup, which changes all of a pod's volumes. */}}
{{- $socket := dict "address" "unix:///run/keyberg/keyberg.sock" "mode" "0666" }}
{{- $_ := set $config "listen" (prepend ($config.listen | default list) $socket) }}
{{- if .Values.hub.enabled }}
  {{- $config = mergeOverwrite (include "keyberg.hubProvider" . | fromYaml) $config }}
{{- else if not $config.providers }}
  {{- fail "with hub.enabled false, the sidecars need sidecar.config.providers" }}
{{- end }}
{{- mergeOverwrite $config (dict "metrics" (dict "address" ":9464")) | toYaml }}
{{- end }}

{{- define "keyberg.hubProvider" -}}
providers:
  hub:
    type: upstream
    address: "{{ .Release.Name }}-hub.{{ .Release.Namespace }}.svc:7443"
    tls: {ca_file: /etc/keyberg/hub/ca.crt}
    token_file: /etc/keyberg/token/token
{{- end }}
