# A chart and some manifests in the cluster of your KUBECONFIG. This needs helm on the PATH.
#
#   bivy run -f examples/kubernetes.yaml -- kubectl get testsuites --namespace app
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: app
spec:
  provider: kubernetes
  ttl: 2h
  config:
    # For a cluster that bivy makes, add `kubeconfig: ${cluster.kubeconfig}`.
    charts:
      - name: app
        chart: ./stack/chart
        namespace: app
        values:
          database: db.example.com
          bucket: results
    manifests: [./stack/extra.yaml]
