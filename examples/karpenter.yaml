# Karpenter, and two of its nodes, for the cluster in eks.yaml. Installing it needs helm on PATH.
#   bivy create -f eks.yaml -f karpenter.yaml
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: nodes
spec:
  provider: karpenter            # expires with the cluster
  config:
    region: ${cluster.region}
    clusterName: ${cluster.clusterName}
    subnetIds: ${cluster.privateSubnetIds}
    securityGroups: ${cluster.securityGroups}
    amiAlias: bottlerocket@latest
    instanceTypes: [m5.large, m5.xlarge]
    labels: {pool: karpenter}    # select these nodes with it: the cluster's own group has others
    nodes: 2                     # ready only once this many nodes have joined
