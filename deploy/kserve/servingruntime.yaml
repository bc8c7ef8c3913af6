# One runtime for each of KServe's protocols, since a Python handler needs the matching envelope.
# Set both images to where you pushed yours. The priority puts these before KServe's own runtimes.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: torchd
spec:
  annotations:
    prometheus.kserve.io/port: "8082"
    prometheus.kserve.io/path: /metrics
  protocolVersions: [v2, grpc-v2]
  supportedModelFormats:
    - {name: pytorch, version: "1", autoSelect: true, priority: 3}
    - {name: onnx, version: "1", autoSelect: true, priority: 3}
  containers:
    - name: kserve-container
      image: torchd:0.1.0
      command: [torchd, serve]
      args:
        - /mnt/models
        - --model_name={{.Name}}
        - --http_port=8080
        - --grpc_port=8081
        - --envelope=kservev2
        - --disable-token-auth
        - --shutdown-delay=5
      env:
        - {name: XDG_CACHE_HOME, value: /home/model-server/tmp/cache}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 5
        timeoutSeconds: 5
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: torchd-scratch, mountPath: /home/model-server/tmp}
  volumes:
    - {name: torchd-scratch, emptyDir: {}}
---
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: torchd-v1
spec:
  annotations:
    prometheus.kserve.io/port: "8082"
    prometheus.kserve.io/path: /metrics
  protocolVersions: [v1]
  supportedModelFormats:
    - {name: pytorch, version: "1", autoSelect: true, priority: 3}
    - {name: onnx, version: "1", autoSelect: true, priority: 3}
  containers:
    - name: kserve-container
      image: torchd:0.1.0
      command: [torchd, serve]
      args:
        - /mnt/models
        - --model_name={{.Name}}
        - --http_port=8080
        - --grpc_port=8081
        - --envelope=kserve
        - --disable-token-auth
        - --shutdown-delay=5
      env:
        - {name: XDG_CACHE_HOME, value: /home/model-server/tmp/cache}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 5
        timeoutSeconds: 5
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: torchd-scratch, mountPath: /home/model-server/tmp}
  volumes:
    - {name: torchd-scratch, emptyDir: {}}
