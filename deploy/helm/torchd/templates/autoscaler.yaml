{{- $name := include "torchd.name" . }}
{{- with .Values.autoscaling }}
{{- if and .enabled .keda.prometheusAddress }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- include "torchd.labels" $ | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ $name }}
  minReplicaCount: {{ int .minReplicas }}
  maxReplicaCount: {{ int .maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: {{- include "torchd.scalingBehavior" $ | nindent 8 }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ quote .keda.prometheusAddress }}
        query: sum(avg_over_time(torchd_queue_depth{namespace="{{ $.Release.Namespace }}",service="{{ $name }}-metrics"}[1m]))
        threshold: {{ int .queueDepth | quote }}
        # Lost metrics must not read as empty queues.
        ignoreNullValues: "false"
{{- else if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}
  labels: {{- include "torchd.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  behavior: {{- include "torchd.scalingBehavior" $ | nindent 4 }}
  metrics:
    - type: Pods
      pods:
        metric: {name: torchd_queue_depth}
        target: {type: AverageValue, averageValue: {{ int .queueDepth | quote }}}
{{- end }}
{{- end }}
