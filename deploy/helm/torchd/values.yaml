# `models` and `keys` have no default. values.schema.json refuses any name that is not here.

image:
  # Build it from the Dockerfile, and push it where the cluster can pull it.
  repository: torchd
  tag: ""  # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []  # as [{name: mine}]

# Each is a name in the store, a URL such as s3://bucket/resnet.mar, or NAME= and one of those.
# [all] loads the whole store.
models: []

store:
  # Any volume source, as {persistentVolumeClaim: {claimName: models}}. It is mounted read-only.
  # Without one, the store is the image's /home/model-server/model-store.
  volume: {}
  subPath: ""

s3:
  # A Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and perhaps AWS_SESSION_TOKEN.
  secretName: ""
  region: ""
  endpoint: ""  # of a store that is not AWS's

keys:
  # A Secret with inference-key and management-key.
  secretName: ""
  # In its place: whoever can reach the Service may predict.
  disabled: false

# The server's settings by their keys, as {batch_size: 8}. settings.txt lists those that may be here.
settings: {}

# Start as `torchserve` does, with its status codes, answers and limits, and not as `torchd serve`.
torchserveDefaults: false

service:
  type: ClusterIP
  port: 8080
  annotations: {}

grpc:
  enabled: false
  port: 7070

management:
  # Otherwise it listens on the pod's loopback, which `kubectl port-forward` reaches.
  # It needs keys, and gets a Service of its own that is never a load balancer.
  expose: false

# How long a pod may take to download and load its models before it is started again.
startupSeconds: 900

shutdown:
  # How long a pod that is told to end goes on serving, until no balancer sends it requests.
  delaySeconds: 10
  # How long its accepted requests then have to finish.
  timeoutSeconds: 25

replicas: 2  # without autoscaling

# Where no GPU is spare for one more pod, swap these two.
rollout:
  maxSurge: 1
  maxUnavailable: 0

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # The mean number of waiting requests in a pod at which the number of pods stays as it is.
  queueDepth: 4
  # One pod goes each time that the queues have been shorter for this long.
  scaleDownSeconds: 300
  keda:
    # With this address KEDA scales. Without it a HorizontalPodAutoscaler does, and
    # prometheus-adapter must have the rule in deploy/helm/prometheus-adapter.yaml.
    prometheusAddress: ""

serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}  # those by which your Prometheus selects monitors

dashboard:
  # A ConfigMap with dashboard.json, for Grafana's sidecar.
  enabled: false
  labels:
    grafana_dashboard: "1"

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Workers divide the CPU limit among their threads. With none, they divide all of the node's CPUs.
resources:
  requests:
    cpu: 1
    memory: 2Gi

# The rest goes into the pod as it is.
env: []
volumes: []
volumeMounts: []
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  seccompProfile:
    type: RuntimeDefault
serviceAccountName: ""
priorityClassName: ""
runtimeClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []  # by default the pods prefer different nodes
