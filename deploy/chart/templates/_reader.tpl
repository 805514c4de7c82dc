{{/*
The hub takes the reader's word on who the user is, so the reader must know its callers just as the hub does. It takes
from the hub's values whatever of that its own leave out. Who may read what is the hub's alone to say.
*/}}
{{- define "keyberg.readerConfig" -}}
{{- $config := mergeOverwrite (include "keyberg.hubProvider" . | fromYaml) (deepCopy .Values.reader.config) }}
{{- $hub := deepCopy .Values.hub.config }}
{{- $_ := set $hub.jwt.k8s "audience" .Values.hub.audience }}
{{- $_ = set $config "policy" ($config.policy | default dict) }}

{{- /* The hub never sees the reader's callers, so a rule that bars one must hold here. So do those for administrators. */}}
{{- $rules := list }}
{{- range $hub.policy.rules }}
  {{- $actions := .actions | default list }}
  {{- $coversAll := and (has "*" $actions) (not .tables) (has "*" (.keys | default (list "*"))) }}
  {{- if eq (.effect | default "allow") "deny" }}
    {{- if or (has "admin" $actions) $coversAll }}
      {{- $rules = append $rules . }}
    {{- else if .users }}
      {{- $rules = append $rules (omit . "groups") }}
    {{- end }}
  {{- else if or (has "admin" $actions) $coversAll }}
    {{- $rules = append $rules (set (pick . "users" "groups") "actions" (list "admin")) }}
  {{- end }}
{{- end }}
{{- $policy := set (pick $hub.policy "user_mapping" "impersonation" "impersonation_file" "max_stale") "rules" $rules }}
{{- include "keyberg.inherit" (dict "root" . "prefix" "policy." "from" $policy "to" $config.policy) }}

{{- $sections := pick $hub "jwt" }}
{{- if or $config.resource_groups (regexMatch `"(groups|original_role|impersonation_file)":` (toJson $config.policy)) }}
  {{- $sections = pick $hub "jwt" "groups" }}
{{- end }}
{{- include "keyberg.inherit" (dict "root" . "prefix" "" "from" $sections "to" $config) }}

{{- $servesTables := false }}
{{- range $hub.keys }}{{ if .tables }}{{ $servesTables = true }}{{ end }}{{ end }}
{{- if not $servesTables }}
  {{- fail "no key has tables, so the reader would serve none; give hub.config.keys a route such as {match: sales, provider: NAME, tables: [\"sales.*\"]}" }}
{{- else if not $hub.catalog }}
  {{- fail "hub.config.catalog is missing; the hub learns from it which key is which table's, so give it the reader's url" }}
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
