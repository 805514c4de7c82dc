{{- if .Values.hub.enabled }}
{{- $image := printf "%s:%s" .Values.image.repository .Values.image.tag }}
{{- $hub := dict "root" . "role" "hub" "namespace" .Release.Namespace "image" $image "port" 7443 "peers" list }}
{{- if .Values.reader.enabled }}
  {{- $labels := include "keyberg.serverLabels" (dict "root" . "role" "reader") | fromYaml }}
  {{- $_ := set $hub "peers" (list (dict "podSelector" (dict "matchLabels" $labels))) }}
{{- end }}
{{- include "keyberg.server" (set $hub "config" (include "keyberg.hubConfig" .)) }}
{{- end }}
