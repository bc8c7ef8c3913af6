{{/* Short enough for the longest suffix, -management. */}}
{{- define "torchd.name" -}}
{{- ternary .Release.Name (printf "%s-torchd" .Release.Name) (contains "torchd" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "torchd.selector" -}}
app.kubernetes.io/name: torchd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "torchd.labels" -}}
{{ include "torchd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* What the schema cannot refuse in words that tell the mend. */}}
{{- define "torchd.check" -}}
{{- $v := .Values }}
{{- if not $v.models }}
{{- fail "models is empty: name them, as in --set 'models={s3://bucket/resnet.mar}', or 'models={all}' for the whole store" }}
{{- end }}
{{- if and (has "all" $v.models) (gt (len $v.models) 1) }}
{{- fail "models: 'all' must stand alone" }}
{{- end }}
{{- if eq (empty $v.keys.secretName) (not $v.keys.disabled) }}
{{- fail "keys: either set keys.secretName to a Secret with inference-key and management-key, or set keys.disabled=true" }}
{{- end }}
{{- if and $v.management.expose $v.keys.disabled }}
{{- fail "management.expose needs keys: without them, any pod could stop the models. Set keys.secretName" }}
{{- end }}
{{- if gt (int $v.autoscaling.minReplicas) (int $v.autoscaling.maxReplicas) }}
{{- fail "autoscaling.minReplicas is more than autoscaling.maxReplicas" }}
{{- end }}
{{- $known := regexFindAll "(?m)^\\w+" (.Files.Get "settings.txt") -1 }}
{{- range $key, $_ := $v.settings }}
{{- if not (has $key $known) }}
{{- fail (printf "settings.%s is misspelt, or is one that the chart sets from other values. The chart's settings.txt lists the keys" $key) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "torchd.properties" -}}
{{- $v := .Values }}
{{- $fixed := dict
      "inference_address" "http://0.0.0.0:8080"
      "management_address" (ternary "http://0.0.0.0:8081" "http://127.0.0.1:8081" $v.management.expose)
      "metrics_address" "http://0.0.0.0:8082"
      "enable_grpc" $v.grpc.enabled
      "disable_token_authorization" $v.keys.disabled
      "model_store" "/home/model-server/model-store"
      "load_models" (join "," $v.models)
      "shutdown_delay" $v.shutdown.delaySeconds
      "shutdown_timeout" $v.shutdown.timeoutSeconds }}
{{- if $v.grpc.enabled }}
{{- $_ := set $fixed "grpc_inference_address" "0.0.0.0" }}
{{- end }}
{{- /* Under either defaults: write nothing but to standard output, and fail where a rollout sees it. */}}
{{- $all := dict "log_location" "" "key_file" "" "exit_on_load_failure" true "metrics_mode" "prometheus" }}
{{- if $v.s3.secretName }}
{{- $_ := set $all "blacklist_env_vars" "AWS_.*" }}
{{- end }}
{{- if $v.grpc.enabled }}
{{- /* A Service balances connections, so a new pod gets calls only from clients that connect anew. */}}
{{- $_ := set $all "grpc_inference_max_connection_age_ms" 60000 }}
{{- end }}
{{- range $source := list $v.settings $fixed }}
{{- range $key, $value := $source }}
{{- $_ := set $all $key $value }}
{{- end }}
{{- end }}
{{- range $key, $value := $all }}
{{- /* toJson, since a template would print a large number with an exponent. */}}
{{- $text := ternary (toString $value) (toJson $value) (kindIs "string" $value) }}
{{ $key }}={{ $text | replace "\\" "\\\\" | replace "\n" "\\n" | replace "\r" "\\r" }}
{{- end }}
{{- end }}

{{/* Queues stay long while new pods load, and are empty as soon as there are enough pods. Either
would make the autoscaler overshoot, so it moves by steps. */}}
{{- define "torchd.scalingBehavior" -}}
scaleUp:
  policies:
    - {type: Percent, value: 100, periodSeconds: 60}
scaleDown:
  stabilizationWindowSeconds: {{ int .Values.autoscaling.scaleDownSeconds }}
  policies:
    - {type: Pods, value: 1, periodSeconds: {{ int .Values.autoscaling.scaleDownSeconds }}}
{{- end }}
