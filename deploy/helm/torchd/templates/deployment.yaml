{{- $v := .Values -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "torchd.name" . }}
  labels: {{- include "torchd.labels" . | nindent 4 }}
spec:
  {{- if not $v.autoscaling.enabled }}
  replicas: {{ int $v.replicas }}
  {{- end }}
  # The start, and ten minutes to find a node and pull the image.
  progressDeadlineSeconds: {{ add $v.startupSeconds 600 }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: {{ toJson $v.rollout.maxSurge }}
      maxUnavailable: {{ toJson $v.rollout.maxUnavailable }}
  selector:
    matchLabels: {{- include "torchd.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "torchd.labels" . | fromYaml) $v.podLabels | toYaml | nindent 8 }}
      annotations:
        # The server reads its settings once, so a change must replace the pods.
        checksum/config: {{ include "torchd.properties" . | sha256sum | quote }}
        {{- with $v.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # The delay, the drain, and the server's last words.
      terminationGracePeriodSeconds: {{ add $v.shutdown.delaySeconds $v.shutdown.timeoutSeconds 10 }}
      automountServiceAccountToken: false
      # A Service named torchd would set TORCHD_ variables.
      enableServiceLinks: false
      securityContext: {{- toYaml $v.podSecurityContext | nindent 8 }}
      {{- with $v.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "serviceAccountName" "priorityClassName" "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $v $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with $v.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "torchd.selector" . | nindent 14 }}
        {{- end }}
      containers:
        - name: torchd
          image: {{ printf "%s:%s" $v.image.repository (default .Chart.AppVersion $v.image.tag) | quote }}
          imagePullPolicy: {{ $v.image.pullPolicy }}
          {{- if $v.torchserveDefaults }}
          command: [torchserve, --start, --foreground, --no-config-snapshots]
          {{- else }}
          command: [torchd, serve]
          {{- end }}
          args: [--ts-config, /home/model-server/config/config.properties]
          env:
            - {name: XDG_CACHE_HOME, value: /home/model-server/tmp/cache}
            {{- with $v.keys.secretName }}
            - name: TORCHD_INFERENCE_KEY
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: inference-key}
            - name: TORCHD_MANAGEMENT_KEY
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: management-key}
            {{- end }}
            {{- if $v.s3.secretName }}
            {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" "AWS_SESSION_TOKEN" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef:
                  name: {{ quote $v.s3.secretName }}
                  key: {{ . }}
                  optional: {{ eq . "AWS_SESSION_TOKEN" }}
            {{- end }}
            {{- end }}
            {{- with $v.s3.region }}
            - {name: AWS_REGION, value: {{ quote . }}}
            {{- end }}
            {{- with $v.s3.endpoint }}
            - {name: AWS_ENDPOINT_URL_S3, value: {{ quote . }}}
            {{- end }}
            {{- with $v.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 8082}
            {{- if $v.management.expose }}
            - {name: management, containerPort: 8081}
            {{- end }}
            {{- if $v.grpc.enabled }}
            - {name: grpc, containerPort: 7070}
            {{- end }}
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div (add1 $v.startupSeconds) 2 }}
          # A full queue does not fail this, or overload would take every pod out in turn.
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          # The server replaces workers itself. /ping fails only once it has given up on them.
          livenessProbe:
            httpGet: {path: /ping, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # So that `kubectl describe` shows why a model did not load.
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml $v.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /home/model-server/config, readOnly: true}
            - {name: scratch, mountPath: /home/model-server/tmp}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
            {{- if $v.store.volume }}
            - name: store
              mountPath: /home/model-server/model-store
              subPath: {{ quote $v.store.subPath }}
              readOnly: true
            {{- end }}
            {{- with $v.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "torchd.name" . }}
        - {name: scratch, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
        {{- with $v.store.volume }}
        - name: store
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- with $v.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
