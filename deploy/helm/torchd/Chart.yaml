apiVersion: v2
name: torchd
description: A model server in C, and a drop-in for TorchServe
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
