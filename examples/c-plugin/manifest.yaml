apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: net
spec:
  provider: toy
  ttl: 1h
