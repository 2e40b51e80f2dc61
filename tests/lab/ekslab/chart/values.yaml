replicas: 2
serviceAccount:
  name: ""
  annotations: {}
settings:
  clusterName: ""
  interruptionQueue: ""
extraObjects: []
