# Two EKS clusters that are always ready: bivy run --pool small -- kubectl get nodes
apiVersion: bivy.dev/v1alpha1
kind: Pool
metadata:
  name: small
spec:
  size: 2
  max: 6
  resources:
    - metadata:
        name: cluster
      spec:
        provider: eks
        config:
          region: us-west-2
          nodeGroups:
            - {name: default, instanceTypes: [m5.large], desired: 2}
