# A Helm chart in the cluster of your current kubectl context.
# `bivy plugins kubernetes` describes every field.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: app
spec:
  provider: kubernetes
  ttl: 4h                          # it is destroyed after this
  config:
    # kubeconfig: ${cluster.kubeconfig}    # for a cluster that bivy makes
    charts:
      - name: app
        chart: ./chart             # a folder beside this file, or oci://...
        namespace: app
        values: {}
    # manifests: [./extra.yaml]
