{{/* What the hub, the reader and the sidecars have in common. */}}

{{- define "keyberg.labels" -}}
app.kubernetes.io/name: keyberg
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/*
The ConfigMap of one config for one image. It never changes and outlives its release, because pods of an older
template may still start: a running job's executors, or the hub's while a rollout is stuck.
*/}}
{{- define "keyberg.configMap" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "keyberg.configName" . | quote }}
  namespace: {{ .namespace | quote }}
  labels:
    {{- include "keyberg.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .role }}-config
  annotations:
    helm.sh/resource-policy: keep
immutable: true
data:
  {{- dict "keyberg.yaml" (printf "%s\n" .config) | toYaml | nindent 2 }}
{{- end }}

{{- define "keyberg.configName" -}}
{{ .root.Release.Name }}-{{ .role }}-{{ printf "%s\n%s" .image .config | sha256sum | trunc 12 }}
{{- end }}

{{- define "keyberg.restricted" -}}
runAsNonRoot: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "keyberg.securityContext" -}}
securityContext:
  {{- include "keyberg.restricted" . | nindent 2 }}
  runAsUser: 65532
  runAsGroup: 65532
  readOnlyRootFilesystem: true
{{- end }}

{{/* The daemon's container, from .Values.hub, .Values.reader or .Values.sidecar. It ends inside volumeMounts. */}}
{{- define "keyberg.daemon" -}}
args: [serve, --config, /etc/keyberg/config/keyberg.yaml]
{{ include "keyberg.securityContext" . }}
resources: {{ toJson .resources }}
env:
  - name: KEYBERG_POD
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  - name: KEYBERG_NAMESPACE
    valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
  - {name: KEYBERG_SOURCE, value: "$(KEYBERG_NAMESPACE)/$(KEYBERG_POD)"}
  - {name: KEYBERG_ADDR, value: "unix:///run/keyberg/keyberg.sock"}
  {{- range .env }}
  - {{ toJson . }}
  {{- end }}
{{- /* A hub is not ready until it has read its catalog, and that may take longer than this probe allows. */}}
startupProbe:
  httpGet: {path: {{ hasKey . "replicas" | ternary "/healthz" "/readyz" }}, port: 9464}
  periodSeconds: 1
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: 9464}
  timeoutSeconds: 5
  failureThreshold: 6
volumeMounts:
  - {name: keyberg-socket, mountPath: /run/keyberg}
  - {name: keyberg-config, mountPath: /etc/keyberg/config, readOnly: true}
  {{- range .volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "keyberg.pullSecrets" -}}
{{- $secrets := list }}
{{- range .Values.image.pullSecrets }}{{ $secrets = append $secrets (dict "name" .) }}{{ end -}}
imagePullSecrets: {{ toJson $secrets }}
{{- end }}

{{/* These two take the root, and "hub" or "reader" as the role. */}}
{{- define "keyberg.serverLabels" -}}
{{ include "keyberg.labels" .root }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{- define "keyberg.serverMetadata" -}}
name: "{{ .root.Release.Name }}-{{ .role }}"
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "keyberg.serverLabels" . | nindent 2 }}
{{- end }}

{{/* What a pod needs in order to call the hub. */}}
{{- define "keyberg.hubClientMounts" -}}
- {name: keyberg-hub-ca, mountPath: /etc/keyberg/hub, readOnly: true}
- {name: keyberg-token, mountPath: /etc/keyberg/token, readOnly: true}
{{- end }}

{{- define "keyberg.hubClientVolumes" -}}
- name: keyberg-hub-ca
  configMap: {name: "{{ .Release.Name }}-hub-ca"}
- name: keyberg-token
  projected:
    sources:
      - serviceAccountToken: {audience: {{ toJson .Values.hub.audience }}, path: token, expirationSeconds: 600}
{{- end }}
