# A kind cluster on this machine. It needs kind, a container engine and jq.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata: {name: cluster}
spec:
  provider: exec
  config:
    create: [./kind.sh, create]
    destroy: [./kind.sh, destroy]
    list: [./kind.sh, list]
