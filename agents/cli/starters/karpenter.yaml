# Karpenter and a pool of its nodes, on an EKS cluster.
# `bivy plugins karpenter` describes every field.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: nodes
spec:
  provider: karpenter
  ttl: 4h                          # it is destroyed after this
  config:
    region: us-west-2              # without it: AWS_REGION, or your profile's
    clusterName: my-cluster        # for one that bivy makes: ${cluster.clusterName}
    instanceTypes: [m5.large, m5.xlarge]
    nodes: 2                       # it is ready once this many have joined
