# An EKS cluster, and two Bottlerocket instances that join it.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: cluster
spec:
  provider: eks
  ttl: 4h
  config:
    region: us-west-2
---
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: nodes
spec:
  provider: ec2
  config:
    region: ${cluster.region}
    count: 2
    amiParameter: /aws/service/bottlerocket/aws-k8s-${cluster.version}/x86_64/latest/image_id
    subnetIds: ${cluster.privateSubnetIds}
    securityGroups: ${cluster.securityGroups}
    instanceProfile: ${cluster.iamInstanceProfileArn}
    cluster:
      name: ${cluster.clusterName}
      family: bottlerocket
      dnsIp: ${cluster.clusterDnsIp}
    userData: |
      [settings.host-containers.admin]
      enabled = true
