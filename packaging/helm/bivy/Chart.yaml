apiVersion: v2
name: bivy
description: Short-lived cloud test environments as Kubernetes resources, with nothing left behind
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
