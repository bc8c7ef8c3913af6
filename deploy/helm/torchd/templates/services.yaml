{{- $v := .Values -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "torchd.name" . }}
  labels: {{- include "torchd.labels" . | nindent 4 }}
  {{- with $v.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $v.service.type }}
  selector: {{- include "torchd.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ int $v.service.port }}, targetPort: http}
    {{- if $v.grpc.enabled }}
    - {name: grpc, port: {{ int $v.grpc.port }}, targetPort: grpc, appProtocol: kubernetes.io/h2c}
    {{- end }}
{{- /* These stay in the cluster whatever service.type is. Each pod has its own answers, so they are headless. */}}
{{- $inner := dict "metrics" 8082 }}
{{- if $v.management.expose }}
{{- $_ := set $inner "management" 8081 }}
{{- end }}
{{- range $name, $port := $inner }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "torchd.name" $ }}-{{ $name }}
  labels:
    {{- include "torchd.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $name }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "torchd.selector" $ | nindent 4 }}
  ports:
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
{{- end }}
