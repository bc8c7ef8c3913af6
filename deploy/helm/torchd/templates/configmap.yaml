{{- include "torchd.check" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "torchd.name" . }}
  labels: {{- include "torchd.labels" . | nindent 4 }}
data:
  config.properties: | {{- include "torchd.properties" . | trim | nindent 4 }}
