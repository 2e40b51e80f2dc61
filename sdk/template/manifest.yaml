apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: demo
spec:
  provider: acme
  ttl: 1h
  config:
    servers: 2
