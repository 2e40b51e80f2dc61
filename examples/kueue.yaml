# Instances for each workload that Kueue admits through the class nodes.bivy.dev.
apiVersion: bivy.dev/v1alpha1
kind: ResourceTemplate
metadata:
  name: nodes
spec:
  template:
    spec:
      provider: ec2
      ttl: 6h
      agent:
        envFrom:
          - secretRef: {name: aws-credentials}
      config:
        region: us-west-2
        count: ${var.count}      # one for each pod
        amiParameter: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
        # To run those pods they must join the cluster, as in ec2-nodes.yaml.
