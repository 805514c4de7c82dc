{{- $hub := .Values.hub }}
{{- if and $hub.enabled $hub.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "keyberg.hubMetadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $hub.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "keyberg.hubLabels" . | nindent 6 }}
{{- end }}
{{- if and $hub.enabled $hub.autoscaling.enabled }}
{{- if lt (int $hub.autoscaling.maxReplicas) (int $hub.replicas) }}
{{- fail "hub.autoscaling.maxReplicas must be at least hub.replicas" }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "keyberg.hubMetadata" . | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: "{{ .Release.Name }}-hub"}
  minReplicas: {{ int $hub.replicas }}
  maxReplicas: {{ int $hub.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int $hub.autoscaling.cpuPercent }}}
  # Sidecars take about two minutes to spread onto a new replica, and each replica starts with a cold cache.
  behavior:
    scaleUp: {stabilizationWindowSeconds: 120}
    scaleDown: {stabilizationWindowSeconds: 600}
{{- end }}
