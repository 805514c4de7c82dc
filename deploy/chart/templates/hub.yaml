{{- if .Values.hub.enabled }}
{{- $hub := .Values.hub }}
{{- $image := printf "%s:%s" .Values.image.repository .Values.image.tag }}
{{- $config := dict "root" . "role" "hub" "namespace" .Release.Namespace "image" $image "config" (include "keyberg.hubConfig" .) }}
{{- $drain := $hub.config.drain_timeout }}
{{- $drainSeconds := mul (regexFind "[0-9]+" $drain | atoi) (hasSuffix "m" $drain | ternary 60 1) }}
{{- /* A pod that is told to stop serves on until DNS, which is commonly cached for 30 s, has dropped it. */}}
{{- $sleepSeconds := 30 }}
{{ include "keyberg.configMap" $config }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "keyberg.hubMetadata" . | nindent 2 }}
  annotations: {{ toJson $hub.serviceAccountAnnotations }}
---
# Headless, so that a sidecar sees each replica and can leave one that hangs.
apiVersion: v1
kind: Service
metadata:
  {{- include "keyberg.hubMetadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "keyberg.hubLabels" . | nindent 4 }}
  ports:
    - {name: grpc-tls, port: 7443, appProtocol: tls}
    - {name: metrics, port: 9464, appProtocol: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "keyberg.hubMetadata" . | nindent 2 }}
spec:
  {{- if not $hub.autoscaling.enabled }}
  replicas: {{ int $hub.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "keyberg.hubLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "keyberg.hubLabels" . | fromYaml) ($hub.podLabels | default dict) | toJson }}
      annotations: {{ toJson $hub.podAnnotations }}
    spec:
      serviceAccountName: "{{ .Release.Name }}-hub"
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $sleepSeconds $drainSeconds 5 }}
      {{- include "keyberg.pullSecrets" . | nindent 6 }}
      priorityClassName: {{ toJson $hub.priorityClassName }}
      nodeSelector: {{ toJson $hub.nodeSelector }}
      tolerations: {{ toJson $hub.tolerations }}
      affinity: {{ toJson $hub.affinity }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "keyberg.hubLabels" $ | nindent 14 }}
        {{- end }}
      securityContext: {fsGroup: 65532}
      containers:
        - name: keyberg
          image: {{ $image | quote }}
          ports:
            - {name: grpc-tls, containerPort: 7443}
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /readyz, port: 9464}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: {seconds: {{ $sleepSeconds }}}
          {{- include "keyberg.daemon" $hub | nindent 10 }}
            - {name: keyberg-tls, mountPath: /etc/keyberg/tls, readOnly: true}
      volumes:
        - name: keyberg-socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: keyberg-config
          configMap: {name: {{ include "keyberg.configName" $config | quote }}}
        - name: keyberg-tls
          secret: {secretName: {{ toJson $hub.tlsSecret }}, defaultMode: 0440}
        {{- range $hub.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
