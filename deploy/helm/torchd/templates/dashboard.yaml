{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "torchd.name" . }}-dashboard
  labels: {{- merge (include "torchd.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  torchd.json: | {{- .Files.Get "dashboard.json" | nindent 4 }}
{{- end }}
