# Two Amazon Linux instances in the default VPC.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: nodes
spec:
  provider: ec2
  ttl: 2h
  config:
    region: us-west-2
    count: 2
    amiParameter: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
    instanceTypes: [m5.large, m5a.large]   # the second if there is no room for the first
    volumes:
      - size: 30                           # the root volume
    userData: |
      #!/bin/sh
      dnf install -y docker
# Outputs: region, ids, privateIps, publicIps, privateDnsNames, instanceTypes, subnetIds.
