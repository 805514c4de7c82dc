{{/*
The hub gives the reader keys on the word that it applies the restrictions, so the reader must know users, their groups
and the tables just as the hub does. It takes from the hub's values whatever of that its own leave out.
*/}}
{{- define "keyberg.readerConfig" -}}
{{- $config := mergeOverwrite (include "keyberg.hubProvider" . | fromYaml) (deepCopy .Values.reader.config) }}
{{- $hub := deepCopy .Values.hub.config }}
{{- $_ := set $hub.jwt.k8s "audience" .Values.hub.audience }}
{{- $_ = set $config "policy" ($config.policy | default dict) }}
{{- include "keyberg.inherit" (dict "root" . "prefix" "" "from" (pick $hub "jwt" "groups") "to" $config) }}
{{- include "keyberg.inherit" (dict "root" . "prefix" "policy." "from" (omit $hub.policy "trusted_engines") "to" $config.policy) }}

{{- if not $config.keys }}
  {{- /* Routes without tables stay, since the first match wins. */}}
  {{- $routes := list }}
  {{- range $hub.keys }}{{ $routes = append $routes (set (pick . "match" "tables") "provider" "hub") }}{{ end }}
  {{- $_ = set $config "keys" $routes }}
{{- end }}
{{- $servesTables := false }}
{{- range $config.keys }}{{ if .tables }}{{ $servesTables = true }}{{ end }}{{ end }}
{{- if not $servesTables }}
  {{- fail "no key has tables, so the reader would serve none; give hub.config.keys a route such as {match: sales, provider: NAME, tables: [\"sales.*\"]}" }}
{{- end }}

{{- $tls := dict "cert_file" "/etc/keyberg/tls/tls.crt" "key_file" "/etc/keyberg/tls/tls.key" }}
{{- $_ = set $config "listen" (prepend ($config.listen | default list) (dict "address" ":8815" "tls" $tls)) }}
{{- mergeOverwrite $config (dict "metrics" (dict "address" ":9464")) | toYaml }}
{{- end }}

{{/*
Copies each setting that "to" lacks. The hub's volumes and variables do not come along, since the KMS's credentials are
among them, so the reader must have been given those that a setting names.
*/}}
{{- define "keyberg.inherit" }}
{{- $reader := .root.Values.reader }}
{{- $mounts := list "/etc/keyberg/tls" "/run/keyberg" "/var/run/secrets/kubernetes.io/serviceaccount" }}
{{- range $reader.volumeMounts }}{{ $mounts = append $mounts (clean .mountPath) }}{{ end }}
{{- $variables := list "KEYBERG_POD" "KEYBERG_NAMESPACE" "KEYBERG_SOURCE" "KEYBERG_ADDR" }}
{{- range $reader.env }}{{ $variables = append $variables .name }}{{ end }}
{{- range $name, $value := .from }}
{{- if and $value (kindIs "invalid" (index $.to $name)) }}
  {{- $_ := set $.to $name $value }}
  {{- $text := toJson (dict $name $value) }}
  {{- $why := printf "the reader takes hub.config.%s%s, which names" $.prefix $name }}
  {{- range regexFindAll `(file|core_site)":"/[^"]*` $text -1 }}
    {{- $file := splitList `"` . | last | clean }}
    {{- $mounted := false }}
    {{- range $mounts }}{{ if hasPrefix (print . "/") (print $file "/") }}{{ $mounted = true }}{{ end }}{{ end }}
    {{- if not $mounted }}{{ fail (printf "%s %s; mount that with reader.volumes and reader.volumeMounts too" $why $file) }}{{ end }}
  {{- end }}
  {{- range regexFindAll `[$]+[{][A-Za-z_]\w*[}]` $text -1 }}
    {{- if not (or (hasPrefix "$$" .) (has (trimAll "${}" .) $variables)) }}{{ fail (printf "%s %s; set that in reader.env too" $why .) }}{{ end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
